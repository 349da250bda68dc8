package load_test

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/resiltop/resiltop/load"
)

func TestRequestGoesOutAsTyped(t *testing.T) {
	t.Parallel()
	s := serve(t, answer(okAnswer))
	const path = "/a//b/../%2f/./ü;x?z=1&a=%7e+b&&q=[|]"
	run(t, quickly(1, load.Request{Method: "patch", URL: s.url + path + "#part", Body: load.Literal("{{{x}}"), Header: []load.Header{
		{Name: "x-lower", Value: "1"}, {Name: "host", Value: "Shop.Test"}, {Name: "x-lower", Value: "2"},
	}}))
	want := "patch " + path + " HTTP/1.1\r\nx-lower: 1\r\nhost: Shop.Test\r\nx-lower: 2\r\nContent-Length: 6\r\n\r\n{{{x}}"
	if got := s.requests()[0].raw; got != want {
		t.Errorf("got\n%q, want\n%q", got, want)
	}
}

func table(column string, values ...string) *load.Data {
	data := &load.Data{Columns: []string{column}}
	for i, v := range values {
		data.Rows = append(data.Rows, load.Row{Values: []string{v}, Where: fmt.Sprint("data.csv:", i+2)})
	}
	return data
}

func TestValuesAreEscapedForTheirPlace(t *testing.T) {
	t.Parallel()
	const value = `a/b?c=d&e#f %41+"g\ <é>{{seq}}","x":"`
	s := serve(t, answer(okAnswer))
	typed := func(t string) []load.Header { return []load.Header{{Name: "Content-Type", Value: t}} }
	plan := quickly(4,
		load.Request{URL: s.url + "/{{data.v}}/end?q={{ data.v }}&last=1", Header: []load.Header{{Name: "X-V", Value: "{{data.V}}"}}},
		load.Request{URL: s.url, Body: `{"s": "\"{{data.v}}", "bare": {{data.v}}, "n": {{seq}}, "id": {{uuid}}}`},
		load.Request{URL: s.url, Body: `v={{data.v}}`, Header: typed("application/x-www-form-urlencoded")},
		load.Request{URL: s.url, Body: `<v>{{data.v}}</v>`, Header: typed("text/xml")},
	)
	plan.Data, plan.InOrder, plan.Connections = table("v", value), true, 1
	run(t, plan)
	got := s.requests()

	if u := got[0].URL; u.Path != "/"+value+"/end" || strings.Count(u.EscapedPath(), "/") != 2 ||
		u.Query().Get("q") != value || u.Query().Get("last") != "1" || got[0].Header.Get("X-V") != value {
		t.Errorf("URL and header: %s", got[0].raw)
	}
	var object struct {
		S, Bare, X string
		N          int
		ID         uuid.UUID
	}
	if err := json.Unmarshal([]byte(got[1].body), &object); err != nil || object.S != `"`+value || object.Bare != value || object.X != "" || object.N != 1 {
		t.Errorf("JSON: %s: %v", got[1].body, err)
	}
	if form, _ := url.ParseQuery(got[2].body); len(form) != 1 || form.Get("v") != value {
		t.Errorf("form: %s", got[2].body)
	}
	var text string
	if err := xml.Unmarshal([]byte(got[3].body), &text); err != nil || text != value {
		t.Errorf("XML: %s: %v", got[3].body, err)
	}
}

func TestBareJSONValueKeepsItsTypeAndAddsNoStructure(t *testing.T) {
	t.Parallel()
	s := serve(t, answer(okAnswer))
	plan := quickly(6, load.Request{URL: s.url, Body: `[{{data.v}}]`})
	plan.Data, plan.Connections = table("v", "12.5", "true", "007", "", "1,2", `{"admin":true}`), 1
	run(t, plan)
	for i, want := range []string{`[12.5]`, `[true]`, `["007"]`, `[""]`, `["1,2"]`, `["{\"admin\":true}"]`} {
		if got := s.requests()[i].body; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestUUIDIsFreshForEachRequestEvenWithASeed(t *testing.T) {
	t.Parallel()
	s := serve(t, answer(okAnswer))
	plan := quickly(50, load.Request{URL: s.url, Body: "{{uuid}}", Header: []load.Header{{Name: "Idempotency-Key", Value: "{{uuid}}"}}})
	plan.Seed, plan.Connections = 1, 4
	run(t, plan)
	run(t, plan)
	seen := map[uuid.UUID]bool{}
	for _, r := range s.requests() {
		id, err := uuid.Parse(r.body)
		if err != nil || id.String() != r.Header.Get("Idempotency-Key") || id.Version() != 4 || id.Variant() != uuid.RFC4122 {
			t.Fatalf("%v in:\n%s", err, r.raw)
		}
		seen[id] = true
	}
	if len(seen) != 100 {
		t.Errorf("%d different keys in 100 requests", len(seen))
	}
}

func TestMixFollowsItsWeightsAndItsSeed(t *testing.T) {
	t.Parallel()
	var orders [2][]string
	for i := range orders {
		s := serve(t, answer(okAnswer))
		plan := quickly(400, load.Request{Name: "often", Weight: 3, URL: s.url + "/a?{{seq}}"}, load.Request{Name: "seldom", URL: s.url + "/b?{{seq}}"})
		plan.Seed, plan.Connections = 7, 20
		r := run(t, plan)
		for _, got := range s.requests() {
			orders[i] = append(orders[i], got.RequestURI)
		}
		slices.Sort(orders[i]) // the numbers give the order, however they arrived
		often := int64(strings.Count(strings.Join(orders[i], ""), "a"))
		if r.Requests[0].Status[200] != often || r.Requests[1].Status[200] != 400-often || often < 270 || often > 330 {
			t.Errorf("the server got %d of the first; results %v and %v", often, r.Requests[0].Status, r.Requests[1].Status)
		}
	}
	if !slices.Equal(orders[0], orders[1]) {
		t.Error("the same seed gave another order")
	}
}

func TestSecretsAreSentAndStayOutOfTheResult(t *testing.T) {
	s := serve(t, answer("not HTTP, and it echoes s3cret\r\n"))
	t.Setenv("BASE", s.url+"/v1/")
	t.Setenv("TOKEN", "s3cret/@")
	r := run(t, func() load.Plan {
		plan := quickly(2,
			load.Request{URL: "{{env.BASE}}/{{env.TOKEN}}", Header: []load.Header{{Name: "X-Token", Value: "{{env.TOKEN}}"}}},
			load.Request{URL: strings.Replace(s.url, "://", "://ann:{{env.TOKEN}}@", 1) + "/?key=s3cret"})
		plan.InOrder, plan.Connections = true, 1
		return plan
	}())
	got := s.requests()
	if _, password, _ := got[1].BasicAuth(); got[0].RequestURI != "/v1/s3cret%2F@" || got[0].Header.Get("X-Token") != "s3cret/@" || password != "s3cret/@" {
		t.Errorf("the server got:\n%s%s", got[0].raw, got[1].raw)
	}
	if all, _ := json.Marshal(r); strings.Contains(string(all), "s3cret") {
		t.Errorf("the result holds the secret: %s", all)
	}
}

func TestPasswordComesFromTheEnvironment(t *testing.T) {
	s := serve(t, answer(okAnswer))
	t.Setenv("PASSWORD", "s3cret/@")
	run(t, quickly(1, load.Request{URL: s.url, User: "ann:{{env.PASSWORD}}"}))
	if user, password, _ := s.requests()[0].BasicAuth(); user != "ann" || password != "s3cret/@" {
		t.Errorf("the server got %q and %q", user, password)
	}
}

func TestManyNamesShareTheLastGroup(t *testing.T) {
	t.Parallel()
	s := serve(t, answer(okAnswer))
	plan := quickly(80)
	for i := range 80 {
		plan.Requests = append(plan.Requests, load.Request{URL: fmt.Sprint(s.url, "/", i)})
	}
	plan.InOrder, plan.Connections = true, 2
	if r := run(t, plan); len(r.Requests) != 50 || r.Setup.Names[49] != "all others" || r.Requests[49].Status[200] != 31 {
		t.Errorf("names: %v", r.Setup.Names)
	}
}

func TestBadPlanIsRefusedBeforeAnyRequest(t *testing.T) {
	t.Setenv("BROKEN", "a\r\nX-Evil: 1")
	s := serve(t, answer(okAnswer))
	request := func(r load.Request) func(*load.Plan) {
		return func(p *load.Plan) { p.Requests = append(p.Requests, r) }
	}
	header := func(name, value string) func(*load.Plan) {
		return request(load.Request{URL: s.url, Header: []load.Header{{Name: name, Value: value}}})
	}
	for want, spoil := range map[string]func(*load.Plan){
		"a.yaml:3: URL":        request(load.Request{URL: "localhost:80/", Where: "a.yaml:3"}),
		"http:// or https://":  request(load.Request{URL: "ftp://localhost/"}),
		"from 1 to 65535":      request(load.Request{URL: "http://localhost:99999/"}),
		"%20":                  request(load.Request{URL: s.url + "/a b"}),
		"a password or a host": request(load.Request{URL: "http://{{data.v}}/"}),
		"not an HTTP method":   request(load.Request{URL: s.url, Method: "GET /"}),
		"{{uid}} is not":       request(load.Request{URL: s.url, Body: "{{uid}}"}),
		"not closed":           request(load.Request{URL: s.url, Body: "{{seq"}),
		`no column "w"; its first line must name the columns`: request(load.Request{URL: s.url + "/{{data.w}}"}),
		"weight":                    request(load.Request{URL: s.url, Weight: -1}),
		"UNSET is empty or not set": header("A", "{{env.UNSET}}"),
		"BROKEN holds a line break": header("A", "{{env.BROKEN}}"),
		"data.csv:3: v holds":       header("A", "{{data.v}}"),
		"header A holds":            header("A", "a\nb"),
		"not the body's length":     header("Content-Length", "5"),
		"a rate is NaN":             func(p *load.Plan) { p.Stages[0].To = math.NaN() },
		"no request at all":         func(p *load.Plan) { p.Stages[0] = load.Hold(0.1, time.Second) },
		"use poisson":               func(p *load.Plan) { p.Arrivals = "random" },
		"count from 0":              func(p *load.Plan) { p.Shard = load.Shard{Index: 2, Count: 2} },
		"each of 3 shards":          func(p *load.Plan) { p.Shard.Count = 3 },
	} {
		plan := quickly(5, load.Request{URL: s.url})
		plan.Data = table("v", "fine", "two\nlines")
		spoil(&plan)
		if _, err := load.Run(t.Context(), plan); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if s.connectionCount() != 0 {
		t.Error("the server was contacted")
	}
}
