package scenario

import (
	"cmp"
	"encoding/json"
	"reflect"
	"regexp"
	"strings"

	"github.com/resiltop/resiltop/load"
)

// request is a request, a flow or a step as it is written.
type request struct {
	Name     scalar            `yaml:"name"`
	Weight   scalar            `yaml:"weight"`
	Method   scalar            `yaml:"method"`
	URL      scalar            `yaml:"url"`
	HTTP     scalar            `yaml:"http"`
	Headers  map[scalar]scalar `yaml:"headers"`
	Body     scalar            `yaml:"body"`
	JSON     scalar            `yaml:"json"`
	BodyFile scalar            `yaml:"body_file"`

	Expect expectation     `yaml:"expect"`
	Save   map[scalar]tree `yaml:"save"`
	Steps  []request       `yaml:"steps"`
	Think  scalar          `yaml:"think"`
}

// place is a key by whose line errors can name the request.
func (in *request) place() scalar {
	own := firstGiven(in.URL, in.Name, in.Method, in.Weight, in.Body, in.JSON, in.BodyFile, in.Think)
	if !own.given() && len(in.Steps) > 0 {
		return in.Steps[0].place()
	}
	return own
}

func (in *request) describesRequest() bool {
	return firstGiven(in.URL, in.Method, in.Body, in.JSON, in.BodyFile).given() || len(in.Save) > 0 || !reflect.ValueOf(in.Expect).IsZero()
}

// savedLink is a url that is nothing but a saved value, such as a Location.
var savedLink = regexp.MustCompile(`^\{\{\s*saved\.([^{}\s]+)\s*\}\}$`)

// request takes the headers of the flow that the request is a step of.
func (r *reader) request(doc *document, what string, in *request, flowHeaders ...load.Header) load.Request {
	if !in.URL.given() {
		r.fail(in.place(), "%s has no url", what)
	}
	out := load.Request{
		Name: in.Name.text, Method: in.Method.text, URL: in.URL.text, HTTP: r.httpVersion(in.HTTP),
		Where: r.where(in.URL), BodyWhere: r.where(firstGiven(in.Body, in.JSON, in.BodyFile)),
		Body: r.body(in), Header: r.headers(in.Headers), Expect: r.expect(&in.Expect), Save: r.saves(in.Save),
	}
	if link := savedLink.FindStringSubmatch(out.URL); link != nil {
		out.URL, out.Link = "/", link[1]
	}
	if strings.HasPrefix(out.URL, "/") {
		if !doc.BaseURL.given() {
			r.fail(in.URL, "url is only a path; give the whole URL, or set base_url")
		}
		out.Name = cmp.Or(out.Name, in.shortName(doc))
		out.URL = strings.TrimSuffix(doc.BaseURL.text, "/") + out.URL
	}
	if in.JSON.given() {
		out.AddMissing(load.Header{Name: "Content-Type", Value: "application/json"})
	}
	out.AddMissing(load.Shared(flowHeaders)...)
	out.AddMissing(load.Shared(r.headers(doc.Headers))...)
	return out
}

// shortName leaves out the base URL, which all requests share.
func (in *request) shortName(doc *document) string {
	path, _, _ := strings.Cut(in.URL.text, "?")
	if strings.HasPrefix(doc.BaseURL.text, "grpc") {
		return path[1:]
	}
	method := "GET"
	if firstGiven(in.Body, in.JSON, in.BodyFile).text != "" {
		method = "POST"
	}
	return cmp.Or(in.Method.text, method) + " " + path
}

var placeholder = regexp.MustCompile(`\{\{[^{}"]+\}\}`)

func (r *reader) body(in *request) string {
	if bodies := allGiven(in.Body, in.JSON, in.BodyFile); len(bodies) > 1 {
		r.fail(bodies[1], "a request takes only one of body, json and body_file")
	}
	if in.JSON.given() && !json.Valid([]byte(placeholder.ReplaceAllString(in.JSON.text, "0"))) {
		r.fail(in.JSON, "json is not valid JSON; to send it all the same, use body")
	}
	if !in.BodyFile.given() {
		return cmp.Or(in.Body.text, in.JSON.text)
	}
	body, err := ReadBody(r.beside(in.BodyFile))
	r.check(in.BodyFile, err)
	if r.bodyBytes += len(body); r.bodyBytes > maxBodies {
		r.check(in.BodyFile, errManyBodies)
		return ""
	}
	return load.Literal(body)
}

func (r *reader) headers(in map[scalar]scalar) (out []load.Header) {
	names := inFileOrder(in)
	if len(names) > load.MaxHeaders {
		r.check(names[load.MaxHeaders], errManyHeaders)
		return nil
	}
	for _, name := range names {
		if !in[name].given() {
			r.fail(name, `header %s has no value; write "" to send it empty, and put quotes round null or text that begins with #`, name.text)
		}
		out = append(out, load.Header{Name: name.text, Value: in[name].text, Where: r.where(name)})
	}
	return out
}
