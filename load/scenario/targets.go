package scenario

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/textfile"
	"github.com/resiltop/resiltop/load"
)

const (
	maxTargetFile = 32 << 20
	maxTargets    = 100_000
)

var requestLine = regexp.MustCompile(`^([A-Z]+)\s+([^:\s].*)$`)

// targets reads one of vegeta's target files, line by line.
type targets struct {
	requests  []load.Request
	bodyBytes int
}

// ReadTargets reads a vegeta target file, in its text or its JSON format. As
// in vegeta, the requests go out in turn, a body file is found from the
// current directory, and nothing is a placeholder.
func ReadTargets(path string) (*Scenario, error) {
	// Not readText: vegeta sends the bytes of another encoding as they are.
	text, err := textfile.Read(path, maxTargetFile)
	if err != nil {
		return nil, err
	}
	var t targets
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if strings.ContainsRune(line, 0) {
			return nil, fmt.Errorf("%s:%d: the text is not UTF-8; save the file as UTF-8", path, number)
		}
		where := fmt.Sprintf("%s:%d", path, number)
		if err := t.readLine(line, where); err != nil {
			return nil, fmt.Errorf("%s: %w", where, err)
		}
	}
	if len(t.requests) == 0 {
		return nil, fmt.Errorf("%s has no targets; write lines such as GET http://localhost:8080/", path)
	}
	return &Scenario{Plan: load.Plan{Requests: t.requests, InOrder: true}}, nil
}

func (t *targets) readLine(line, where string) error {
	if line[0] == '{' {
		return t.readJSON(line, where)
	}
	if parts := requestLine.FindStringSubmatch(line); parts != nil {
		return t.add(parts[1], parts[2], where)
	}
	header, err := load.ParseHeader(line)
	// A bare URL would pass for a header named http.
	if len(t.requests) == 0 || err == nil && strings.HasPrefix(header.Value, "//") && strings.HasPrefix(header.Name, "http") {
		return errors.New("a target begins with a method and a URL, as in GET http://localhost:8080/; a scenario's name ends in .yaml")
	}
	last := &t.requests[len(t.requests)-1]
	if name, isBody := strings.CutPrefix(line, "@"); isBody {
		return t.readBody(last, name)
	}
	if err != nil {
		return errors.New("the line is none of 'METHOD URL', 'Name: value' and '@file'")
	}
	return addHeader(last, header.Name, header.Value, where)
}

// addHeader follows net/http, which vegeta sends with. That frames the body
// itself, and of Host and User-Agent it sends only the first.
func addHeader(r *load.Request, name, value, where string) error {
	isName := func(other string) bool { return strings.EqualFold(name, other) }
	repeated := slices.ContainsFunc(r.Header, func(h load.Header) bool { return isName(h.Name) })
	switch {
	case isName("Content-Length"), isName("Transfer-Encoding"), isName("Trailer"):
	case (isName("Host") || isName("User-Agent")) && (repeated || value == ""):
	case len(r.Header) == load.MaxHeaders:
		return errManyHeaders
	default:
		r.Header = append(r.Header, load.Header{Name: name, Value: load.Literal(strings.TrimSpace(value)), Where: where})
	}
	return nil
}

func (t *targets) add(method, address, where string) error {
	if len(t.requests) == maxTargets {
		return fmt.Errorf("the file is over the limit of %d targets", maxTargets)
	}
	// vegeta sends a URL as net/url encodes it. One that does not parse is
	// refused with the rest of the plan.
	if u, err := url.Parse(address); err == nil {
		address = u.String()
	}
	t.requests = append(t.requests, load.Request{Method: method, URL: load.Literal(address), Where: where})
	return nil
}

func (t *targets) readBody(r *load.Request, name string) error {
	if r.Body != "" {
		return errors.New("the target already has a body")
	}
	body, err := ReadBody(name)
	if t.bodyBytes += len(body); t.bodyBytes > maxBodies {
		return errManyBodies
	}
	r.Body = load.Literal(body)
	return err
}

type jsonTarget struct {
	Method, URL string
	Body        []byte
	Header      map[string][]string
}

// decode passes over keys that it does not know, as vegeta does. Those include
// "Body", which struct tags would match.
func (j *jsonTarget) decode(line string) error {
	var keys map[string]json.RawMessage
	err := json.Unmarshal([]byte(line), &keys)
	for key, into := range map[string]any{"method": &j.Method, "url": &j.URL, "body": &j.Body, "header": &j.Header} {
		if value, found := keys[key]; found && err == nil {
			err = json.Unmarshal(value, into)
		}
	}
	return err
}

func (t *targets) readJSON(line, where string) error {
	var target jsonTarget
	if err := target.decode(line); err != nil {
		return fmt.Errorf("a JSON target is one line with method, url, a base64 body, and a header of string arrays: %w", err)
	}
	if target.Method == "" || target.URL == "" {
		return errors.New("each line must hold one target, with a method and a url")
	}
	if err := t.add(target.Method, target.URL, where); err != nil {
		return err
	}
	last := &t.requests[len(t.requests)-1]
	last.Body = load.Literal(string(target.Body))
	for _, name := range slices.Sorted(maps.Keys(target.Header)) {
		for _, value := range target.Header[name] {
			if err := addHeader(last, name, value, where); err != nil {
				return err
			}
		}
	}
	return nil
}
