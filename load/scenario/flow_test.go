package scenario

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/load"
)

func TestExpectBecomesChecksInTheOrderOfTheFile(t *testing.T) {
	inDirectory(t, "a.yaml", `requests:
  - url: http://localhost/
    expect: &usual
      status: [200, 4XX]
      headers: {ETag: 007, Age: 1.10}
      body: [one, two]
      json:
        z: paid
        id: 123456789012345678901234567890
        zip: 01234
        quoted: "12"
        price: 1.10
        gone: ~
        ok: True
        no: no
        user: {name: a, 'b\.c': {}}
        tags: [x, {k: []}]
        $.items[0].#: 2
        0: |-
          5
      not_empty: [json.items, header.X]
  - {url: http://localhost/b, expect: *usual}
`)
	want := []string{
		`header.ETag is "007"`, `header.Age is "1.10"`, `body has "one"`, `body has "two"`, `json.z is "paid"`,
		"json.id is 123456789012345678901234567890", `json.zip is "01234"`, `json.quoted is "12"`, "json.price is 1.10", "json.gone is null",
		"json.ok is true", `json.no is "no"`, `json.user.name is "a"`, `json.user.b\.c is {}`, "json.tags.# is 2", `json.tags.0 is "x"`,
		"json.tags.1.k is []", "json.items.0.# is 2", `json.0 is "5"`, "json.items is not empty", "header.X is not empty",
	}
	s, err := Read("a.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range s.Plan.Requests {
		var got []string
		for _, c := range r.Expect.Checks {
			got = append(got, c.String())
		}
		if !slices.Equal(got, want) || !slices.Equal(r.Expect.Status, []load.Statuses{{First: 200, Last: 200}, {First: 400, Last: 499}}) {
			t.Errorf("got  %q %v\nwant %q", got, r.Expect.Status, want)
		}
	}
}

func TestAFlowHandsSettingsToItsSteps(t *testing.T) {
	inDirectory(t, "a.yaml", `base_url: http://localhost
headers: {A: top, B: top, C: top}
requests:
  - think: 1s
    http: 2
    headers: {B: flow, C: flow}
    steps:
      - {url: /a, headers: {C: step}}
      - {url: /b, think: 2s - 3s, http: 1.1}
      - url: /c
      - think: 0s
      - url: /d
`)
	s, err := Read("a.yaml")
	if err != nil {
		t.Fatal(err)
	}
	steps := s.Plan.Requests[0].Steps
	var headers string
	for _, h := range steps[0].Header {
		headers += h.Name + h.Value
	}
	if len(steps) != 4 || headers != "AtopBflowCstep" || steps[0].HTTP != load.HTTP2 || steps[1].HTTP != load.HTTP1 || steps[2].Think != (load.Pause{}) ||
		steps[0].Think != (load.Pause{Least: time.Second, Most: time.Second}) || steps[1].Think != (load.Pause{Least: 2 * time.Second, Most: 3 * time.Second}) {
		t.Errorf("%+v", steps)
	}
}

func TestBadChecksAndFlowsNameTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"{url: /, expect: {staus: 200}}":                    `a.yaml:3: unknown field "staus"`,
		"{url: /, expect: {}}":                              "a.yaml:3: expect has no value",
		"{url: /, expect: 200}":                             "a.yaml:3: ",
		"{url: /, expect: {status: 20}}":                    `a.yaml:3: "20" is not a status`,
		"{url: /, expect: {status: OK}}":                    "a.yaml:3: the status cannot be OK",
		"{url: /, expect: {status: []}}":                    "a.yaml:3: the list is empty",
		"url: /\n    expect:\n      json:":                  "a.yaml:5: json has no value",
		"url: /\n    expect:\n      body: #1":               "a.yaml:5: body has no value",
		"url: /\n    expect:\n    status: 200":              `a.yaml:5: unknown field "status"`,
		"url: /\n    expect:\n      json:\n        a:":      "a.yaml:6: a has no value",
		"url: /\n    steps:":                                "a.yaml:4: steps has no value",
		`{url: /, expect: {json: '{"a": 1}'}}`:              "a.yaml:3: json takes paths and their values",
		"{url: /, expect: {json: {'a[*]': 1}}}":             `a.yaml:3: "a[*]" is not a JSON path`,
		"{url: /, expect: {json: {a: {{seq}}}}}":            "a.yaml:3: a { } cannot be read; put quotes",
		"{url: /, expect: {json: {'{{seq}}': 1}}}":          "a.yaml:3: \"{{seq}}\": a JSON path cannot hold",
		"{url: /, expect: {status: null}}":                  "a.yaml:3: status has no value",
		"{url: /}\nsetup: {url: /}":                         "a.yaml:4: this must be a list",
		"{url: /, expect: {json: {a: '{{nope}}'}}}":         "a.yaml:3: expect: {{nope}} is not a placeholder",
		"{url: /, expect: {body: ''}}":                      "a.yaml:3: every body has the empty text",
		"{url: /, expect: {not_empty: items}}":              `a.yaml:3: "items" is not a place in an answer`,
		"{url: /, save: {id: id}}":                          `a.yaml:3: "id" is not a place in an answer`,
		"{url: /, save: {id: {regex: a}}}":                  "a.yaml:3: save id from a place such as",
		"{url: /, save: {id: }}":                            "a.yaml:3: save id from a place such as",
		"{url: /, save: {id: {pattern: '('}}}":              "a.yaml:3: the pattern: error parsing",
		"{url: /, save: {id: {pattern: '(a)(b)'}}}":         "a.yaml:3: the pattern has 2 groups",
		"{url: /, save: {'a b': body}}":                     `a.yaml:3: "a b" cannot name a saved value`,
		"{url: '/{{saved.id}}'}":                            "nothing saves {{saved.id}}",
		"{url: /}\nheaders: {A: '{{saved.tokn}}'}":          "a.yaml:4: header A: nothing saves {{saved.tokn}}",
		"{url: '/{{saved.id}}', save: {id: body}}":          "{{saved.id}} has no value here",
		"{url: /, think: 1s}":                               "a.yaml:3: think is a pause between the steps",
		"{name: a, steps: []}":                              "a.yaml:3: request 1 has an empty list of steps",
		"{url: /, steps: [{url: /}]}":                       "a.yaml:3: request 1 has steps, so",
		"{steps: [{url: /, weight: 2}]}":                    "a.yaml:3: step 1 of request 1 takes no steps or weight",
		"{steps: [{url: /}, {name: b}]}":                    "a.yaml:3: step 2 of request 1 has no url",
		"{steps: [{think: 1s}, {url: /}]}":                  "a.yaml:3: think must follow a step",
		"{steps: [{url: /}, {url: /, think: 1s}]}":          "a.yaml:3: think is a pause after a step",
		"{steps: [{url: /, think: 1-3s}, {url: /}]}":        `a.yaml:3: think is "1-3s"`,
		"{url: /}\nsetup_every: 1m":                         "a.yaml:4: setup_every needs a setup",
		"{url: /}\nsetup: [{url: /}]\nsetup_every: 1ms":     "a.yaml:5: setup_every must be at least",
		"{url: /, name: a}\n  - {name: a, steps: [url: /]}": `a.yaml:4: "a" names a flow`,

		"{steps: [{url: /, save: {id: body}}]}\n  - {url: '/{{saved.id}}'}": "a.yaml:4: URL \"http://localhost/{{saved.id}}\": {{saved.id}} has no value here",
		"{steps: [" + strings.Repeat("{url: /}, ", 101) + "]}":              "more than 100 steps",
	} {
		inDirectory(t, "a.yaml", "base_url: http://localhost\nrequests:\n  - "+text+"\n")
		s, err := Read("a.yaml")
		if err == nil {
			s.Plan.Stages = []load.Stage{load.Hold(1, time.Second)}
			err = s.Plan.Check()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q:\ngot  %v\nwant %s", text, err, want)
		}
	}
}
