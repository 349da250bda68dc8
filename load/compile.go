package load

import (
	"cmp"
	"encoding/base64"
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
	plan    *Plan
	names   []string
	origins []*origin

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
	requests := make([]*compiled, len(p.Requests))
	for i, r := range p.Requests {
		var err error
		if requests[i], err = c.compile(r); err != nil {
			return nil, nil, err
		}
	}
	// After a slip in the name or the port, the load would go wherever DNS leads.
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
		return nil, placed(r.Where, err)
	}
	for _, h := range r.Header {
		if err := c.compileHeader(h, out); err != nil {
			return nil, placed(cmp.Or(h.Where, r.Where), err)
		}
	}
	if err := c.compileBody(r, out); err != nil {
		return nil, placed(cmp.Or(r.BodyWhere, r.Where), err)
	}
	connection, _ := r.headerValue("Connection")
	out.fixed.Closes = c.plan.NoKeepAlive || httpguts.HeaderValuesContainsToken([]string{connection}, "close")
	out.prepare()
	return out, nil
}

func placed(where string, err error) error {
	if where == "" {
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
	if !(r.Weight >= 0 && r.Weight <= 1e12) {
		return nil, fmt.Errorf("the weight is %g; use a positive number", r.Weight)
	}
	if len(r.Header) > MaxHeaders {
		return nil, fmt.Errorf("the request is over the limit of %d headers", MaxHeaders)
	}
	user, err := fixedText(&c.values, r.User, inText)
	if err != nil {
		return nil, fmt.Errorf("the user and password: %w", err)
	}
	r.AddMissing(c.impliedHeaders(target, user)...)
	out := &compiled{
		name:  c.nameIndex(cmp.Or(r.Name, r.Method+" "+target.shown)),
		path:  target.path,
		fixed: wire.Request{Method: r.Method},
	}
	if out.rpc = call; call != nil {
		c.rpcs = append(c.rpcs, out)
	}
	out.origin, err = c.originIndex(target, r.HTTP)
	return out, err
}

func (c *compiler) nameIndex(name string) int {
	if i := slices.Index(c.names, name); i >= 0 {
		return i
	}
	if len(c.names) == maxNames {
		c.names[maxNames-1] = "all others"
	} else {
		c.names = append(c.names, name)
	}
	return len(c.names) - 1
}

func (c *compiler) impliedHeaders(target *target, user string) []Header {
	implied := []Header{{Name: "Host", Value: target.base.Host}}
	if inURL := target.base.User; inURL != nil {
		password, _ := inURL.Password()
		user = cmp.Or(user, inURL.Username()+":"+password)
	}
	if user != "" {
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
	if !strings.EqualFold(h.Name, "Content-Length") {
		out.header = append(out.header, headerTemplate{name: h.Name, value: value})
	}
	return nil
}

func (c *compiler) compileBody(r Request, out *compiled) (err error) {
	contentType, _ := r.headerValue("Content-Type")
	if out.rpc != nil {
		contentType = "application/json"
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
