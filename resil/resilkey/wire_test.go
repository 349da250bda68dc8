package resilkey

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"strings"
	"testing"
	"time"
)

// A site is a handler on a real server.
type site struct {
	*httptest.Server
	t *testing.T
}

type listener func(http.Handler) site

func onBothProtocols(t *testing.T, test func(*testing.T, listener)) {
	for _, protocol := range []string{"http1", "http2"} {
		t.Run(protocol, func(t *testing.T) {
			test(t, func(h http.Handler) site {
				s := httptest.NewUnstartedServer(h)
				s.EnableHTTP2 = protocol == "http2"
				s.StartTLS()
				t.Cleanup(s.Close)
				return site{s, t}
			})
		})
	}
}

func (s site) request(key string, body io.Reader) *http.Request {
	r, _ := http.NewRequest(http.MethodPost, s.URL, body)
	r.Header.Set("User", "ann")
	r.Header.Set("Idempotency-Key", key)
	return r
}

func (s site) want(r *http.Request, status int, body string) *http.Response {
	s.t.Helper()
	resp, err := s.Client().Do(r)
	if err != nil {
		s.t.Fatal(err)
	}
	defer resp.Body.Close()
	if got, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != status || !strings.Contains(string(got), body) {
		s.t.Errorf("got %d %q, %v; want %d %q", resp.StatusCode, got, err, status, body)
	}
	return resp
}

// upload has a new boundary each time, as from a browser.
func (s site) upload(note, content string) *http.Request {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	_ = form.WriteField("note", note)
	file, _ := form.CreateFormFile("file", "scan.pdf")
	_, _ = io.WriteString(file, content)
	form.Close()
	r := s.request("k", &body)
	r.Header.Set("Content-Type", form.FormDataContentType())
	return r
}

func TestHintsFlushesAndTrailersReachTheClient(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, listen listener) {
		seen := make(chan struct{})
		site := listen(start(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
			if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)); err != nil {
				t.Error(err)
			}
			w.Header().Set("Link", "</app.css>")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "Rows, Unused")
			fmt.Fprintln(w, "first")
			w.(http.Flusher).Flush()
			<-seen
			fmt.Fprintln(w, "last")
			w.Header().Set("Rows", "2")
			w.Header().Set(http.TrailerPrefix+"Sum", "abc")
		}).handler)

		var hint string
		resp, err := site.Client().Do(site.request("k", nil).WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(status int, h textproto.MIMEHeader) error {
				hint = fmt.Sprint(status, h["Link"])
				return nil
			},
		})))
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		lines := bufio.NewReader(resp.Body)
		first, _ := lines.ReadString('\n')
		close(seen)
		if rest, err := io.ReadAll(lines); first+string(rest) != "first\nlast\n" || err != nil || hint != "103 [</app.css>]" {
			t.Errorf("got the hint %q, then %q and %q, %v", hint, first, rest, err)
		}
		for _, resp := range []*http.Response{resp, site.want(site.request("k", nil), 200, "first\nlast\n")} {
			if resp.Trailer.Get("Rows") != "2" || resp.Trailer.Get("Sum") != "abc" || resp.Header.Get("Rows") != "" {
				t.Errorf("got the headers %v and the trailers %v", resp.Header, resp.Trailer)
			}
		}
	})
}

func TestTrailersPassBothWaysWithoutAFlush(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, listen listener) {
		site := listen(start(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Trailer", "Echo")
			_, _ = io.Copy(w, r.Body)
			w.Header().Set("Echo", r.Trailer.Get("Sum"))
		}).handler)
		for range 2 {
			r := site.request("k", io.MultiReader(strings.NewReader("9.99")))
			r.Trailer = http.Header{"Sum": {"abc"}}
			if resp := site.want(r, 200, "9.99"); resp.Trailer.Get("Echo") != "abc" {
				t.Errorf("got the trailers %v", resp.Trailer)
			}
		}
	})
}

func TestAStreamIsStoredWholeAfterItsCallerHasLeft(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, listen listener) {
		callers, done := make(chan context.Context, 2), make(chan struct{}, 2)
		p := start(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
			w.(http.Flusher).Flush()
			<-(<-callers).Done()
			for row := range 1000 {
				if _, err := fmt.Fprintln(w, row); err != nil || http.NewResponseController(w).Flush() != nil {
					return
				}
			}
		})
		site := listen(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			callers <- r.Context()
			p.handler.ServeHTTP(w, r)
			done <- struct{}{}
		}))
		resp, err := site.Client().Do(site.request("k", nil))
		if err != nil {
			t.Fatal(err)
		}
		resp.Body.Close()
		<-done
		site.want(site.request("k", nil), 200, "998\n999\n")
	})
}

func TestAHijackedRequestRunsOnce(t *testing.T) {
	p := start(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\nraw")
	})
	done := make(chan struct{})
	site := site{httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.handler.ServeHTTP(w, r)
		close(done)
	})), t}
	defer site.Close()
	site.want(site.request("k", nil), 200, "raw")
	<-done
	r := request("ann", "k", "")
	r.RequestURI, r.URL.Path = "/", "/"
	want(t, p.serve(r), 410, "took over the connection")
}

func TestUploadsLeaveNoTemporaryFiles(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	countFiles := func() int {
		files, _ := os.ReadDir(dir)
		return len(files)
	}
	onBothProtocols(t, func(t *testing.T, listen listener) {
		p := start(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
			_ = r.ParseMultipartForm(1)
			fmt.Fprint(w, countFiles(), " on disk")
		})
		p.keys.config.User = func(r *http.Request) string {
			_ = r.ParseMultipartForm(1)
			return r.FormValue("note")
		}
		site := listen(p.handler)
		site.want(site.upload("ann", "content"), 200, "1 on disk")
		if n := countFiles(); n != 0 {
			t.Errorf("%d files are left", n)
		}
	})
}
