package load

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/resiltop/resiltop/load/internal/wire"
)

// maxNames bounds the histograms of a run. Further names share the last.
const maxNames = 50

// compiler prepares the requests of a plan for sending.
type compiler struct {
	values
	plan     *Plan
	names    []string
	origins  []*origin
	flows    []Flow
	hasFlows bool
	checks   uint32    // see Setup.Checks
	login    *compiled // its first step
	secrets  secrets

	protocols map[string]int64
	rpcs      []*compiled
	types     *typeFinder
}

// Check reports what is wrong with a plan, without touching the network.
func (p Plan) Check() error {
	p = p.withDefaults()
	_, _, err := compile(&p)
	return err
}

func compile(p *Plan) (*compiler, []*compiled, error) {
	if err := p.validate(); err != nil {
		return nil, nil, err
	}
	if p.Data != nil && len(p.Data.Rows) < p.Shard.Count {
		return nil, nil, fmt.Errorf("the data has %d rows, and each of %d shards needs one of its own", len(p.Data.Rows), p.Shard.Count)
	}
	c := &compiler{plan: p, values: values{data: p.Data, escaped: map[escapedColumn][]string{}}}
	c.hasFlows = slices.ContainsFunc(p.Requests, func(r Request) bool { return len(r.Steps) > 0 })
	c.saved.declare(p)
	if err := c.compileLogin(); err != nil {
		return nil, nil, err
	}
	requests := make([]*compiled, len(p.Requests))
	for i, r := range p.Requests {
		var err error
		if requests[i], err = c.compileEntry(r); err != nil {
			return nil, nil, err
		}
		if c.login != nil {
			// A row brings its login, whether or not the request uses its columns.
			requests[i].takes |= c.login.takes & dataValue
		}
	}
	c.secrets.data, c.secrets.seen, c.secrets.fromEnv = p.Data, &p.History.seen, c.fromEnv
	c.secrets.add(c.fromEnv...)
	// If the name or the port of --resolve is mistyped, the load would go wherever DNS leads.
	given := func(o *origin) bool { return p.Resolve[strings.ToLower(o.address)] != nil }
	if len(p.Resolve) > 0 && !slices.ContainsFunc(c.origins, given) {
		return nil, nil, fmt.Errorf("addresses are given for %s, but no request goes there; check the host and the port",
			strings.Join(slices.Sorted(maps.Keys(p.Resolve)), ", "))
	}
	return c, requests, c.checkProtocols()
}

func (c *compiler) compile(r Request) (*compiled, error) {
	out, err := c.compileRequestLine(&r)
	if err != nil {
		return nil, errorAt(r.Where, err)
	}
	for _, h := range r.Header {
		err := c.compileHeader(h, out)
		if _, early := errors.AsType[notYetSaved](err); err != nil && (!early || !h.IfSaved) {
			return nil, errorAt(cmp.Or(h.Where, r.Where), err)
		}
	}
	if err := c.compileBody(r, out); err != nil {
		return nil, errorAt(cmp.Or(r.BodyWhere, r.Where), err)
	}
	connection, _ := r.headerValue("Connection")
	out.fixed.Closes = c.plan.NoKeepAlive || httpguts.HeaderValuesContainsToken([]string{connection}, "close")
	out.prepare()
	return out, nil
}

func errorAt(where string, err error) error {
	if where == "" || err == nil {
		return err
	}
	return fmt.Errorf("%s: %w", where, err)
}

// compileRequestLine also fills in the method, and the headers that the URL implies.
func (c *compiler) compileRequestLine(r *Request) (*compiled, error) {
	target, err := c.parseURL(r.URL)
	if err != nil {
		return nil, err
	}
	var call *rpc
	if target.isGRPC() {
		if call, err = newRPC(r, target); err != nil {
			return nil, err
		}
	}
	if r.Body != "" {
		r.Method = cmp.Or(r.Method, http.MethodPost)
	}
	r.Method = cmp.Or(r.Method, http.MethodGet)
	if !httpguts.ValidHeaderFieldName(r.Method) {
		return nil, fmt.Errorf("%q is not an HTTP method", r.Method)
	}
	if len(r.Header) > MaxHeaders {
		return nil, fmt.Errorf("the request is over the limit of %d headers", MaxHeaders)
	}
	if r.Link != "" {
		if target.path, err = c.saved.use(r.Link, asLink); err != nil {
			return nil, err
		}
	}
	user, err := fixedText(&c.values, r.User, inText)
	if err != nil {
		return nil, fmt.Errorf("the user and password: %w", err)
	}
	r.AddMissing(c.impliedHeaders(target, user)...)
	out := &compiled{
		label: cmp.Or(r.Name, r.Method+" "+target.shown),
		base:  target.base,
		path:  target.path,
		fixed: wire.Request{Method: r.Method},
	}
	if out.rpc = call; call != nil {
		c.rpcs = append(c.rpcs, out)
	}
	out.origin, err = c.originIndex(target, r.HTTP)
	return out, err
}

// nameIndex groups no names in a plan with flows, where each step needs its own.
func (c *compiler) nameIndex(name string) (int, error) {
	switch i := slices.Index(c.names, name); {
	case i >= 0:
		return i, nil
	case len(c.names) == maxStepNames:
		return 0, fmt.Errorf("there are more than %d steps and request names, which is the limit with flows", maxStepNames)
	case len(c.names) == maxNames && !c.hasFlows:
		c.names[maxNames-1] = "all others"
	default:
		c.names = append(c.names, name)
	}
	return len(c.names) - 1, nil
}

func (c *compiler) impliedHeaders(target *target, user string) []Header {
	implied := []Header{{Name: "Host", Value: target.base.Host}}
	if inURL := target.base.User; inURL != nil {
		password, _ := inURL.Password()
		user = cmp.Or(user, inURL.Username()+":"+password)
	}
	if user != "" {
		_, password, _ := strings.Cut(user, ":")
		c.secrets.add(password)
		implied = append(implied, Header{Name: "Authorization", Value: "Basic " + base64.StdEncoding.EncodeToString([]byte(user))})
	}
	if c.plan.NoKeepAlive {
		implied = append(implied, Header{Name: "Connection", Value: "close"})
	}
	return implied
}

func (c *compiler) compileHeader(h Header, out *compiled) error {
	if !httpguts.ValidHeaderFieldName(h.Name) {
		return fmt.Errorf("%.40q is not a header name", h.Name)
	}
	if !httpguts.ValidHeaderFieldValue(h.Value) {
		return fmt.Errorf("header %s holds a line break or control character", h.Name)
	}
	value, err := c.parse(h.Value, inHeader)
	if err != nil {
		return fmt.Errorf("header %s: %w", h.Name, err)
	}
	c.secrets.addHeader(h.Name, value)
	if !strings.EqualFold(h.Name, "Content-Length") {
		out.header = append(out.header, headerTemplate{name: h.Name, value: value})
	}
	return nil
}

func (c *compiler) compileBody(r Request, out *compiled) (err error) {
	contentType, _ := r.headerValue("Content-Type")
	if out.rpc != nil {
		contentType = "application/json"
	} else if c.origins[out.origin].http2 != nil && grpcType.MatchString(contentType) {
		return errors.New("gRPC answers 200 even when it fails, so use a grpc:// or grpcs:// URL, with the message as JSON")
	}
	if out.body, err = c.parse(r.Body, bodyPlace(contentType, r.Body)); err != nil {
		return fmt.Errorf("body: %w", err)
	}
	length, hasLength := r.headerValue("Content-Length")
	if hasLength && (out.body.uses() != 0 || length != strconv.Itoa(len(out.body[0].text))) {
		return fmt.Errorf("header Content-Length is %s, which is not the body's length; leave it out", length)
	}
	encoding, _ := r.headerValue("Transfer-Encoding")
	switch {
	case out.rpc != nil:
	case strings.EqualFold(encoding, "chunked"):
		out.fixed.Framing = wire.Chunked
	case hasLength, r.Body != "", r.Method == http.MethodPost, r.Method == http.MethodPut, r.Method == http.MethodPatch:
		out.fixed.Framing = wire.Sized
	}
	return nil
}
