package load

import (
	"errors"
	"iter"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Request is one kind of request in the mix. It goes out as written: only
// Host and Content-Length are added.
//
// The URL, the header values and the body may hold {{uuid}}, {{seq}},
// {{data.COLUMN}}, {{saved.NAME}} and {{env.NAME}}. Each value is escaped for
// where it stands.
//
// With Steps it is a flow, of whose other fields only Name, Weight and Where count.
type Request struct {
	// Name groups results. It defaults to the method and the URL, without the
	// query and the password.
	Name string
	// Weight is this request's part of the mix. Zero means 1.
	Weight float64
	// Method defaults to GET, or to POST with a body.
	Method string
	URL    string
	Header []Header
	Body   string
	// User is "name:password" for basic authentication, unless Header has an
	// Authorization. Of the placeholders, it may hold only {{env.NAME}}.
	User string
	// HTTP takes the place of the plan's version.
	HTTP Version
	// Link names a saved URL, whose path and query take the place of URL's own.
	Link string

	Expect Expect
	Save   []Save
	// Steps run in turn, until one fails. Each pauses for its Think before the next.
	Steps []Request
	Think Pause

	// Where and BodyWhere name the request and its body in errors, as in
	// "checkout.yaml:12".
	Where, BodyWhere string
}

// Header is one header line.
type Header struct {
	Name, Value string
	// Where names the header in errors.
	Where string
	// IfSaved leaves it out of a request that comes before its values are saved.
	IfSaved bool
}

// Shared marks headers that are meant for many requests, so that a token's
// header is left out of the login that gets the token.
func Shared(headers []Header) []Header {
	shared := slices.Clone(headers)
	for i, h := range shared {
		shared[i].IfSaved = strings.Contains(h.Value, "saved.")
	}
	return shared
}

// AllRequests yields each request that goes out: the login's steps, the plain
// requests and the steps of flows.
func (p *Plan) AllRequests() iter.Seq[*Request] {
	var all []*Request
	var add func([]Request)
	add = func(requests []Request) {
		for i := range requests {
			if add(requests[i].Steps); len(requests[i].Steps) == 0 {
				all = append(all, &requests[i])
			}
		}
	}
	if p.Login != nil {
		add(p.Login.Steps)
	}
	add(p.Requests)
	return slices.Values(all)
}

// ParseHeader reads "Name: value".
func ParseHeader(line string) (Header, error) {
	name, value, found := strings.Cut(line, ":")
	name = strings.TrimSpace(name)
	if !found || !httpguts.ValidHeaderFieldName(name) {
		// The line may be a secret, so it is not quoted.
		return Header{}, errors.New("a header is not written as 'Name: value'")
	}
	return Header{Name: name, Value: strings.Trim(value, " \t")}, nil
}

// AddMissing puts headers in front of the request's own, except those whose
// names it already has.
func (r *Request) AddMissing(headers ...Header) {
	missing := slices.DeleteFunc(slices.Clone(headers), func(h Header) bool {
		_, found := r.headerValue(h.Name)
		return found
	})
	r.Header = append(missing, r.Header...)
}

func (r *Request) headerValue(name string) (value string, found bool) {
	i := slices.IndexFunc(r.Header, func(h Header) bool { return strings.EqualFold(h.Name, name) })
	if i < 0 {
		return "", false
	}
	return r.Header[i].Value, true
}
