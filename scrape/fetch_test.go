package scrape

import (
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/config"

	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/scrape/internal/measure"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// patient reads real sockets on a busy machine.
func patient(sources ...string) Config {
	return Config{Sources: sources, Window: 50 * time.Millisecond, Timeout: time.Minute}
}

func gzipTo(w io.Writer) *gzip.Writer {
	zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
	return zipped
}

func TestAProblemNamesTheCauseAndWhatToTry(t *testing.T) {
	t.Parallel()
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	cut := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "9999")
		_, _ = io.WriteString(w, cleanPage)
	}
	notGzip := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = io.WriteString(w, cleanPage)
	}
	plain, dead := serve(t, static(cleanPage)), testprog.FreeAddress(t)
	bare := func(url string) string { return strings.TrimPrefix(url, "http://") }
	want := map[string][]string{
		dead:                           {"refused the connection", "is running"},
		serve(t, http.NotFound) + "/m": {"404", "/actuator/prometheus"},
		bare(serve(t, http.NotFound)):  {"usual paths", "/stats/prometheus answered 404", "full URL"},
		serve(t, static("\n<!DOCTYPE html>\n<p>hello")) + "/m":   {"HTML, not metrics", "/actuator/prometheus"},
		serve(t, static(`{"status":"UP"}`)) + "/m":               {"JSON, not metrics", "/metrics"},
		serve(t, static("go_goroutines 8\nup 1\n")) + "/m":       {"no known metric among its 2 series", "Resilience4j"},
		bare(serve(t, static("go_goroutines 8\n"))):              {"at /metrics has no known metric"},
		serve(t, static("")) + "/m":                              {"is empty", "path"},
		serve(t, static("\x00\xff\x1b[2J\x07\n\x80\x81")) + "/m": {"not in Prometheus' text format", "port"},
		serve(t, status(http.StatusUnauthorized)):                {"401", "--http-config"},
		serve(t, status(http.StatusServiceUnavailable)) + "/m":   {"503", "log"},
		serve(t, cut):            {"closed the connection", "restarting"},
		serve(t, notGzip):        {"broken compressed page"},
		"https://" + bare(plain): {"does not speak TLS", "http://"},
		serve(t, http.RedirectHandler(plain, http.StatusFound).ServeHTTP): {"302", plain},
		"no-such-page.prom":                             {"no such file", "HOST:PORT"},
		save(t, "list.txt", "orders:9101\nrisk:9102\n"): {"--sources"},
	}
	cfg := patient(plain)
	for source := range want {
		cfg.Sources = append(cfg.Sources, source)
	}
	snap := once(t, cfg)
	for _, status := range snap.Sources[1:] {
		wantText(t, status.Problem, append(want[status.Source], status.Source)...)
	}
	if in := only(t, snap); len(snap.Sources) != len(cfg.Sources) || in.Stale || in.Window.Seconds == 0 {
		t.Errorf("the sound source did not carry on: %+v", in)
	}
}

func TestEndlessAndHighlyCompressedPagesAreRefusedAtTheLimit(t *testing.T) {
	t.Parallel()
	block := bytes.Repeat([]byte("#"+strings.Repeat("x", 4094)+"\n"), 256)
	var member bytes.Buffer
	zipped := gzipTo(&member)
	_, _ = zipped.Write(block)
	_ = zipped.Close()
	endless := func(encoding string, part []byte) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", encoding)
			for err := error(nil); err == nil; {
				_, err = w.Write(part)
			}
		}) + "/metrics"
	}
	var names strings.Builder
	for i := range measure.MaxEdges + 1 {
		fmt.Fprintf(&names, "resil_in_flight{dependency=\"%d\"} 1\n", i)
	}
	for source, want := range map[string]string{
		endless("", block): "limit of 64 MiB", endless("gzip", member.Bytes()): "limit of 64 MiB", serve(t, static(names.String())): "10,000 dependencies",
	} {
		wantText(t, once(t, patient(source)).Sources[0].Problem, want)
	}
}

func TestATricklingPageIsDownAtItsTimeout(t *testing.T) {
	t.Parallel()
	cfg := patient(serve(t, func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			_, _ = io.WriteString(w, cleanPage)
			w.(http.Flusher).Flush()
			time.Sleep(20 * time.Millisecond)
		}
	}))
	cfg.Timeout = 200 * time.Millisecond
	snap := until(t, open(t, cfg), func(s *Snapshot) bool {
		return strings.Contains(s.Sources[0].Problem, "did not finish its page within 200ms")
	})
	if snap.Sources[0].Up || snap.Edges != nil {
		t.Errorf("half a page was used: %+v", snap)
	}
}

func TestTheUsualPathsAreFoundOnce(t *testing.T) {
	for _, path := range usualPaths {
		synctest.Test(t, func(t *testing.T) {
			var misses atomic.Int32
			feed := open(t, Config{Sources: []string{"a:1"}, Transport: network{"a": func(w http.ResponseWriter, r *http.Request) {
				switch r.URL.Path {
				case path:
					static(cleanPage)(w, r)
				case "/metrics":
					misses.Add(1)
					static("jvm_threads 4")(w, r)
				default:
					misses.Add(1)
					static("<html>")(w, r)
				}
			}}})
			if status := advance(t, feed, 9).Sources[0]; !status.Up || status.URL != "http://a:1"+path || misses.Load() > 3 {
				t.Errorf("%s: %+v after %d misses", path, status, misses.Load())
			}
		})
	}
}

func TestBearerAndTLSSettingsApply(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer s3cret" {
			static(cleanPage)(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	cfg := patient(server.URL)
	wantText(t, once(t, cfg).Sources[0].Problem, "not trusted", "ca_file")

	cfg.HTTP = &config.HTTPClientConfig{
		Authorization: &config.Authorization{Type: "Bearer", CredentialsFile: save(t, "token", "s3cret\n")},
		TLSConfig:     config.TLSConfig{CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))},
	}
	if status := once(t, cfg).Sources[0]; !status.Up {
		t.Errorf("got %+v", status)
	}
}

func TestPasswordsAreSentButNeverShownOrStored(t *testing.T) {
	t.Parallel()
	guarded := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == "hunter2" && r.FormValue("api_key") == "hunter3" {
			static(cleanPage)(w, r)
		}
	})
	var recording bytes.Buffer
	cfg := patient(strings.Replace(guarded, "//", "//ann:hunter2@", 1)+"/metrics?api_key=hunter3", "ann:hunter2@"+testprog.FreeAddress(t))
	cfg.Record = &recording
	snap := once(t, cfg)
	unzipped, err := gzip.NewReader(&recording)
	if err != nil {
		t.Fatal(err)
	}
	stored, _ := io.ReadAll(unzipped)
	if all := fmt.Sprintf("%+v %s", snap, stored); !snap.Sources[0].Up || strings.Contains(all, "hunter") || !bytes.Contains(stored, []byte("ann:xxxxx@")) {
		t.Errorf("got %s", all)
	}
	for _, bad := range []string{"http://ann:hunter/2@host/metrics", "http://ann:hunter%zz@host", "ftp://ann:hunter@host", "http://hunter@host:x", "dns+ann:hunter@host", "dns+http://ann:hunter@:x"} {
		if _, err := Open(Config{Sources: []string{bad}}); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s gave %v", bad, err)
		}
	}
}

func TestASourceNamedTwiceCountsOnce(t *testing.T) {
	t.Parallel()
	url, page := serve(t, static(cleanPage)), save(t, "page.prom", cleanPage)
	fingerprinted := static(cleanPage + `resil_start_time_seconds{caller="订单",dependency="ri\"sk, {x}"} 1700000000.1234567`)
	for _, sources := range [][]string{
		{url, url},
		{url + "/metrics", strings.TrimPrefix(url, "http://"), strings.Replace(url, "127.0.0.1", "localhost", 1)},
		{page, strings.Replace(page, "page.prom", "./page.prom", 1)},
		{serve(t, fingerprinted), serve(t, fingerprinted)},
	} {
		only(t, once(t, patient(sources...)))
	}
	if twins := once(t, patient(url, serve(t, static(cleanPage)))); len(twins.Edges[0].Instances) != 2 {
		t.Errorf("two processes with equal pages: %+v", twins.Edges)
	}
}
