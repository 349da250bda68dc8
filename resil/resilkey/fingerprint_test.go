package resilkey

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// behind runs outer before the keys, as middleware does.
func (p *process) behind(outer func(*http.Request)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		outer(r)
		p.handler.ServeHTTP(w, r)
	})
}

func (s site) typed(key, contentType string, body io.Reader) *http.Request {
	r := s.request(key, body)
	r.Header.Set("Content-Type", contentType)
	return r
}

// withAndWithoutLength makes bodies that go with a Content-Length, and in chunks.
var withAndWithoutLength = map[string]func(string) io.Reader{
	"length":  func(s string) io.Reader { return strings.NewReader(s) },
	"chunked": func(s string) io.Reader { return io.MultiReader(strings.NewReader(s)) },
}

func TestAFormThatWasParsedOutsideIsCompared(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, listen listener) {
		p := start(t, Config{}, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "took ", r.FormValue("note")) })
		site := listen(p.behind(func(r *http.Request) {
			_ = r.ParseMultipartForm(1)
			r.Body.Close()
		}))
		for key, body := range withAndWithoutLength {
			const form = "application/x-www-form-urlencoded"
			site.want(site.typed(key, form, body("note=10")), 200, "took 10")
			site.want(site.typed(key, form, body("note=99")), 422, "new key")
			site.want(site.typed(key, form, body("note=10")), 200, "took 10")
		}
		site.want(site.upload("10", "scan"), 200, "took 10")
		site.want(site.upload("99", "scan"), 422, "new key")
		site.want(site.upload("10", "scam"), 422, "new key")
		site.want(site.upload("10", "scan"), 200, "took 10")
		p.wantRuns(3)
	})
}

func TestABodyThatWasUsedUpOutsideRunsOnceAndIsNeverReplayed(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, listen listener) {
		for name, c := range map[string]struct {
			outer func(*http.Request)
			body  string
		}{
			"drained":         {func(r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }, "length"},
			"drained, chunks": {func(r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }, "chunked"},
			"decoded":         {func(r *http.Request) { _ = json.NewDecoder(io.LimitReader(r.Body, 10)).Decode(new(json.RawMessage)) }, "chunked"},
			"begun":           {func(r *http.Request) { _, _ = io.CopyN(io.Discard, r.Body, 9) }, "length"},
		} {
			p, body := start(t, Config{}, charge), withAndWithoutLength[c.body]
			site := listen(p.behind(c.outer))
			site.want(site.typed(name, "application/json", body(`{"pay":10}`+"\n")), 201, "charged")
			site.want(site.typed(name, "application/json", body(`{"pay":99}`+"\n")), 410, "answered with status 201")
			p.wantRuns(1)
			p.wantOutcome("body_unseen", 1)
		}
	})
}

func TestABodyThatWasDecompressedOrIsEmptyIsReplayed(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, listen listener) {
		zipped := func(s string) io.Reader {
			var b bytes.Buffer
			z := gzip.NewWriter(&b)
			_, _ = io.WriteString(z, s)
			z.Close()
			return &b
		}
		site := listen(start(t, Config{}, charge).behind(func(r *http.Request) { r.Body, _ = gzip.NewReader(r.Body) }))
		plain := listen(start(t, Config{}, charge).handler)
		for range 2 {
			site.want(site.request("k", zipped("10")), 201, "charged ann 10")
			site.want(site.request("k", zipped("99")), 422, "new key")
			plain.want(plain.typed("none", "application/json", nil), 201, "charged")
			plain.want(plain.request("no chunks", io.MultiReader()), 201, "charged")
		}
	})
}

func TestARecordThatHasNoFormIsReplayedToAParsedForm(t *testing.T) {
	p := start(t, Config{}, charge)
	stored := fmt.Appendf(nil, `{"version":1,"request":%q,"response":{"status":202}}`, digest("POST", "/charge", "/charge", ""))
	_, _ = p.link.Swap(t.Context(), digest("orders", "ann", "k"), nil, stored, time.Hour)
	r := request("ann", "k", "note=10")
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	_ = r.ParseForm()
	want(t, p.serve(r), 202, "")
}
