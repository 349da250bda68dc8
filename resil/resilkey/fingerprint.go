package resilkey

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
)

// A fingerprint tells one request from another. It leaves out the host and the
// headers, which differ between attempts.
type fingerprint struct {
	// Request covers the method, the URL and what was left to read of the body.
	Request string `json:"request"`
	// Form covers a form that outer middleware had parsed out of the body.
	Form string `json:"form,omitempty"`
	// Unseen means that outer middleware had used up the body and left no form.
	// Two such requests cannot be shown to be the same.
	Unseen bool `json:"unseen,omitempty"`
}

// fingerprintOf takes the request, and what was left to read of its body.
func fingerprintOf(r *http.Request, body []byte) (f fingerprint, err error) {
	// RequestURI keeps any prefix that a router has stripped from the URL.
	f.Request = digest(r.Method, r.RequestURI, r.URL.RequestURI(), string(body))
	switch {
	case len(body) > 0 && int64(len(body)) == r.ContentLength:
	case hasForm(r):
		f.Form, err = digestForm(r)
	default:
		f.Unseen = wasRead(r, body)
	}
	return f, err
}

// differs reports whether two requests are known not to be the same.
func (f fingerprint) differs(other fingerprint) bool {
	return f.Request != other.Request || f.Form != "" && other.Form != "" && f.Form != other.Form
}

func hasForm(r *http.Request) bool {
	return len(r.PostForm) > 0 || r.MultipartForm != nil && len(r.MultipartForm.File) > 0
}

// serverBodies are the types in which net/http gives a body as it arrived.
var serverBodies = []string{"*http.body", "*http.expectContinueReader", "*http.http2requestBody", "*http2.requestBody"}

// wasRead reports whether body is only the rest of what the client sent. To be
// short proves nothing in a reader of some middleware's, which may decompress.
func wasRead(r *http.Request, body []byte) bool {
	blank := len(bytes.TrimSpace(body)) == 0 // A JSON decoder leaves the last newline.
	if r.ContentLength < 0 {
		return blank && r.Header.Get("Content-Type") != ""
	}
	return int64(len(body)) < r.ContentLength && (blank || slices.Contains(serverBodies, fmt.Sprintf("%T", r.Body)))
}

func digestForm(r *http.Request) (string, error) {
	parts := []string{r.PostForm.Encode()}
	if form := r.MultipartForm; form != nil {
		parts = append(parts, url.Values(form.Value).Encode())
		for _, name := range slices.Sorted(maps.Keys(form.File)) {
			for _, upload := range form.File[name] {
				content, err := digestUpload(upload)
				if err != nil {
					return "", fmt.Errorf("reading the upload %q: %w", name, err)
				}
				parts = append(parts, name, upload.Filename, upload.Header.Get("Content-Type"), content)
			}
		}
	}
	return digest(parts...), nil
}

func digestUpload(upload *multipart.FileHeader) (string, error) {
	file, err := upload.Open()
	if err != nil {
		return "", err
	}
	defer file.Close()
	h := sha256.New()
	_, err = io.Copy(h, file)
	return string(h.Sum(nil)), err
}

// digest hashes each part with its length, so that ("ab", "c") and ("a", "bc") differ.
func digest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(h.Sum(nil))
}
