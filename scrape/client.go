package scrape

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/prometheus/common/config"
)

func newClient(s source, cfg Config) (*http.Client, error) {
	client := &http.Client{Transport: cfg.Transport, CheckRedirect: stayOnHost}
	if client.Transport != nil {
		return client, nil
	}
	// The URL keeps its name, for the Host header and the certificate.
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if host, _, _ := net.SplitHostPort(address); s.address != "" && host == s.url.Hostname() {
			address = s.address
		}
		return (&net.Dialer{Timeout: cfg.Timeout}).DialContext(ctx, network, address)
	}
	transport, err := config.NewRoundTripperFromConfig(*cfg.HTTP, "resiltop", config.WithDialContextFunc(dial))
	if err != nil {
		return nil, fmt.Errorf("applying the HTTP settings: %w", err)
	}
	client.Transport = gzipTransport{transport}
	return client, nil
}

// stayOnHost keeps credentials from going anywhere that the user did not name.
func stayOnHost(req *http.Request, via []*http.Request) error {
	if first := via[0].URL; req.URL.Host != first.Host || req.URL.Scheme != first.Scheme || len(via) > 3 {
		return http.ErrUseLastResponse
	}
	return nil
}

// gzipTransport asks for compression, which Prometheus' transport turns off.
// Pages and query answers shrink to a few percent.
type gzipTransport struct{ next http.RoundTripper }

func (t gzipTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Accept-Encoding", "gzip")
	resp, err := t.next.RoundTrip(req)
	if err != nil || resp.Header.Get("Content-Encoding") != "gzip" {
		return resp, err
	}
	unzipped, err := gzip.NewReader(resp.Body)
	if err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{unzipped, resp.Body}
	return resp, nil
}

func (t gzipTransport) CloseIdleConnections() {
	(&http.Client{Transport: t.next}).CloseIdleConnections()
}
