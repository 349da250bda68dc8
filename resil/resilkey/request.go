package resilkey

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
)

const maxKeyLength = 255

func onlyReads(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

// keysOf reads both headers that make net/http and resilhttp repeat a request.
func keysOf(r *http.Request) []string {
	return slices.Compact(slices.Concat(r.Header.Values("Idempotency-Key"), r.Header.Values("X-Idempotency-Key")))
}

// parseKey takes a key bare or in double quotes: clients send both.
func parseKey(values []string) (string, bool) {
	key := strings.Trim(values[0], `"`)
	return key, len(values) == 1 && key != "" && len(key) <= maxKeyLength
}

// A bufferedRequest has been read to its end, so its trailers are there too.
type bufferedRequest struct {
	original *http.Request
	body     []byte
}

func buffer(w http.ResponseWriter, r *http.Request, limit int64) (bufferedRequest, *refusal) {
	if r.Body == nil {
		return bufferedRequest{original: r}, nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return bufferedRequest{}, refuseSize(tooLarge.Limit)
	}
	// Outer middleware may have closed the body after it read it.
	closed := len(body) == 0 && (hasForm(r) || errors.Is(err, http.ErrBodyReadAfterClose))
	if err != nil && !closed {
		return bufferedRequest{}, refuseBody
	}
	return bufferedRequest{r, body}, nil
}

// lend gives use a copy whose body is unread. The server removes the temporary
// files of its own request's uploads only, so those of the copy go here.
func (b bufferedRequest) lend(ctx context.Context, use func(*http.Request)) {
	r := b.original.WithContext(ctx)
	r.Body = io.NopCloser(bytes.NewReader(b.body))
	defer func() {
		if form := r.MultipartForm; form != nil && form != b.original.MultipartForm {
			_ = form.RemoveAll() // The handler may have moved them.
		}
	}()
	use(r)
}
