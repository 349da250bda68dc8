// Package promapi asks a server that has Prometheus' query API. It is not
// client_golang's, which holds an answer whole and then makes a map of each
// series' labels, and which drops what says that an answer is partial.
package promapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	jsoniter "github.com/json-iterator/go"
)

// MaxAnswerBytes limits one answer, after decompression.
const MaxAnswerBytes = 256 << 20

// ErrNotTheAPI is an answer of another kind, such as a web page.
var ErrNotTheAPI = errors.New("it is not the query API's JSON")

// StatusError is an answer other than 200. Message is set when the API itself gave one.
type StatusError struct {
	Code              int
	Location, Message string
}

func (e *StatusError) Error() string { return fmt.Sprintf("%d %s", e.Code, e.Message) }

// Client asks one server.
type Client struct {
	HTTP *http.Client
	URL  *url.URL
}

// Answer is the result of a query.
type Answer struct {
	Series []Series
	Names  []string
	// Warnings mean that the result may lack something.
	Warnings []string
}

// Instant evaluates a query at one moment.
func (c *Client) Instant(ctx context.Context, query string, at time.Time) (*Answer, error) {
	return c.ask(ctx, http.MethodPost, "query", url.Values{"query": {query}, "time": {stamp(at)}})
}

// Range evaluates a query at each step from one moment to another.
func (c *Client) Range(ctx context.Context, query string, from, to time.Time, step time.Duration) (*Answer, error) {
	return c.ask(ctx, http.MethodPost, "query_range", url.Values{
		"query": {query}, "start": {stamp(from)}, "end": {stamp(to)}, "step": {fmt.Sprint(step.Seconds())},
	})
}

// MetricNames lists the metrics that have a series, or one that a selector matches, at about that time.
func (c *Client) MetricNames(ctx context.Context, selector string, from, to time.Time) (*Answer, error) {
	form := url.Values{"start": {stamp(from)}, "end": {stamp(to)}}
	if selector != "" {
		form.Set("match[]", selector)
	}
	return c.ask(ctx, http.MethodGet, "label/__name__/values", form)
}

func stamp(t time.Time) string { return strconv.FormatFloat(float64(t.UnixMilli())/1000, 'f', 3, 64) }

func (c *Client) ask(ctx context.Context, method, path string, form url.Values) (*Answer, error) {
	// Without it, VictoriaMetrics answers for 30 s earlier than it was asked.
	form.Set("nocache", "1")
	resp, err := c.send(ctx, method, path, form)
	// Some gateways let only GET through.
	if err == nil && method == http.MethodPost && slices.Contains([]int{http.StatusForbidden, http.StatusMethodNotAllowed, http.StatusNotImplemented}, resp.StatusCode) {
		_ = resp.Body.Close()
		resp, err = c.send(ctx, http.MethodGet, path, form)
	}
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body := &watchedReader{Reader: http.MaxBytesReader(nil, resp.Body, MaxAnswerBytes)}
	d := decoder{it: jsoniter.Parse(jsoniter.ConfigDefault, body, 64<<10)}
	d.read()
	switch {
	case resp.StatusCode != http.StatusOK || d.status == "error":
		return nil, &StatusError{resp.StatusCode, resp.Header.Get("Location"), d.problem}
	case body.err != nil:
		return nil, body.err
	case d.it.Error != nil || d.status != "success":
		return nil, ErrNotTheAPI
	}
	// So that the connection is used again.
	_, _ = io.Copy(io.Discard, body)
	return &d.Answer, nil
}

func (c *Client) send(ctx context.Context, method, path string, form url.Values) (*http.Response, error) {
	to, body := c.URL.JoinPath("api/v1", path), form.Encode()
	if method == http.MethodGet {
		to.RawQuery, body = strings.TrimPrefix(to.RawQuery+"&"+body, "&"), ""
	}
	req, err := http.NewRequestWithContext(ctx, method, to.String(), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("User-Agent", "resiltop")
	// A query may be sent again on a connection that the server had closed.
	req.Header["Idempotency-Key"] = nil
	return c.HTTP.Do(req)
}

// watchedReader keeps the error that the JSON reader would put into words of its own.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}
