// Package tuning changes the settings of a running service, through its admin endpoint.
package tuning

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/user"
	"path"
	"strings"
	"time"
	"unicode"

	"github.com/resiltop/resiltop/resil/resiladmin"
)

// The environment variables that hold the admin token and the operator's name.
const (
	TokenVariable    = "RESILTOP_TOKEN"
	OperatorVariable = "RESILTOP_OPERATOR"
)

const (
	adminTimeout   = 5 * time.Second
	maxAnswerBytes = 16 << 20
)

// ClientConfig sets up a [Client]. Only Token is required.
type ClientConfig struct {
	Token string
	// Operator is the name for the service's log. The default comes from
	// [OperatorVariable], or else is user@host.
	Operator string
	// AllowHTTP lets the token go unencrypted to other hosts than loopback.
	AllowHTTP bool
	TLS       *tls.Config
	// Transport replaces the network and TLS.
	Transport http.RoundTripper
}

// Client changes guards through their services' admin endpoints. It is safe
// for concurrent use. When a service says no, the error is a [*resiladmin.Refusal].
type Client struct {
	config ClientConfig
	http   *http.Client
}

// NewClient returns a client. It holds no connections between requests.
func NewClient(config ClientConfig) (*Client, error) {
	// A token read from a file usually ends in a newline.
	config.Token = strings.TrimSpace(config.Token)
	if config.Token == "" {
		return nil, fmt.Errorf("no admin token: set %s to the one that the service gave to AdminHandler", TokenVariable)
	}
	if strings.ContainsFunc(config.Token, unicode.IsControl) {
		return nil, fmt.Errorf("the admin token has a line break or control character in it; check %s", TokenVariable)
	}
	if config.Operator == "" {
		config.Operator = localOperator()
	}
	if config.Transport == nil {
		config.Transport = &http.Transport{Proxy: tunnelOnly, TLSClientConfig: config.TLS, DisableKeepAlives: true}
	}
	return &Client{config, &http.Client{
		Transport:     config.Transport,
		Timeout:       adminTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// tunnelOnly keeps plain requests from a proxy, which would see the token.
func tunnelOnly(r *http.Request) (*url.URL, error) {
	if r.URL.Scheme != "https" {
		return nil, nil
	}
	return http.ProxyFromEnvironment(r)
}

func localOperator() string {
	if name := os.Getenv(OperatorVariable); name != "" {
		return name
	}
	name := "unknown"
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	if host, err := os.Hostname(); err == nil {
		name += "@" + host
	}
	return name
}

// Service reads every guard of the service at source, a metrics URL or host:port.
func (c *Client) Service(ctx context.Context, source string) (*resiladmin.Service, error) {
	return exchange[resiladmin.Service](ctx, c, http.MethodGet, source, "", nil)
}

// State reads one guard.
func (c *Client) State(ctx context.Context, source, dependency string) (*resiladmin.State, error) {
	query := url.Values{"dependency": {dependency}}.Encode()
	service, err := exchange[resiladmin.Service](ctx, c, http.MethodGet, source, query, nil)
	if err != nil {
		return nil, err
	}
	if len(service.Guards) != 1 {
		return nil, fmt.Errorf("asked for the guard %q and got %d guards", dependency, len(service.Guards))
	}
	return &service.Guards[0], nil
}

// Apply makes one change, whole or not at all.
func (c *Client) Apply(ctx context.Context, source string, change resiladmin.Change) (*resiladmin.Result, error) {
	change.Operator = c.config.Operator
	body, err := json.Marshal(change)
	if err != nil {
		return nil, err
	}
	return exchange[resiladmin.Result](ctx, c, http.MethodPost, source, "", body)
}

// AdminURL finds the admin endpoint beside a metrics URL or host:port. A URL
// that ends in /resil/ is taken as it is. Credentials in it are dropped.
func AdminURL(source string) (*url.URL, error) {
	if !strings.Contains(source, "://") {
		source = "http://" + source
	}
	u, err := url.Parse(source)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		// The text may hold a password, so it is not quoted.
		return nil, errors.New("want a metrics URL or host:port, such as http://127.0.0.1:9101/metrics")
	}
	if u.Hostname() == "" {
		u.Host = "localhost" + u.Host
	}
	beside := path.Dir(path.Clean("/" + u.Path))
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: path.Join(beside, "resil") + "/"}, nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func exchange[T any](ctx context.Context, c *Client, method, source, query string, body []byte) (*T, error) {
	admin, err := AdminURL(source)
	if err != nil {
		return nil, err
	}
	if admin.Scheme == "http" && !isLoopback(admin.Hostname()) && !c.config.AllowHTTP {
		return nil, fmt.Errorf("not sending the token unencrypted to %s; use https, a port-forward to localhost, or --allow-http", admin.Host)
	}
	endpoint := admin.JoinPath("guards")
	endpoint.RawQuery = query
	request, err := http.NewRequestWithContext(ctx, method, endpoint.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.config.Token)
	request.Header.Set("Content-Type", "application/json")

	var answer T
	if err := c.send(request, &answer); err != nil {
		return nil, c.withoutToken(err)
	}
	return &answer, nil
}

func (c *Client) send(request *http.Request, answer any) error {
	response, err := c.http.Do(request)
	if err != nil {
		return unanswered(request, err)
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes))
	if response.Header.Get(resiladmin.Header) == "" {
		return notAdmin(request.URL, response)
	}
	if response.StatusCode == http.StatusOK {
		if err := decoder.Decode(answer); err != nil {
			return unanswered(request, err)
		}
		return nil
	}
	var refusal resiladmin.Refusal
	if err := decoder.Decode(&refusal); err != nil {
		return unanswered(request, err)
	}
	return &refusal
}

func unanswered(request *http.Request, err error) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	advice := "check that the service is up"
	if op, ok := errors.AsType[*net.OpError](err); request.Method == http.MethodPost && (!ok || op.Op != "dial") {
		advice = "the change may have been made, so look before you repeat it"
	}
	return fmt.Errorf("no answer from %s (%w); %s", request.URL.Host, err, advice)
}

// notAdmin explains an answer from something else: a proxy, or another handler.
func notAdmin(asked *url.URL, response *http.Response) error {
	if response.StatusCode/100 == 3 {
		return fmt.Errorf("%s answered with a redirect, which the token does not follow; give the final URL", asked)
	}
	return fmt.Errorf("%s answered %d, but not as an admin endpoint; the service must mount AdminHandler at /resil/ beside its metrics, or else give the URL that ends in /resil/",
		asked, response.StatusCode)
}

// withoutToken guards against a server that quotes the request in its answer.
func (c *Client) withoutToken(err error) error {
	const shortest = 8 // anything shorter turns up in ordinary words
	if len(c.config.Token) < shortest || !strings.Contains(err.Error(), c.config.Token) {
		return err
	}
	message := strings.ReplaceAll(err.Error(), c.config.Token, "[token]")
	if refusal, ok := errors.AsType[*resiladmin.Refusal](err); ok {
		return &resiladmin.Refusal{Reason: refusal.Reason, Message: message}
	}
	return errors.New(message)
}
