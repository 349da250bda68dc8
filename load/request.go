package load

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Request is one kind of request in the mix. It goes out as written: only
// Host and Content-Length are added.
//
// The URL, the header values and the body may hold {{uuid}}, {{seq}},
// {{data.COLUMN}} and {{env.NAME}}. Each value is escaped for where it stands.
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
	// Where and BodyWhere name the request and its body in errors, as in
	// "checkout.yaml:12".
	Where, BodyWhere string
}

// Header is one header line.
type Header struct {
	Name, Value string
	// Where names the header in errors.
	Where string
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
