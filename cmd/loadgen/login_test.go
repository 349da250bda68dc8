package main

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestSetupRunsOnceAndIsNotPartOfTheLoad(t *testing.T) {
	t.Parallel()
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/form":
			http.SetCookie(w, &http.Cookie{Name: "session", Value: "before"})
			fmt.Fprint(w, `<input name="csrf" value="c1">`)
		case "/login":
			http.SetCookie(w, &http.Cookie{Name: "session", Value: "after"})
			w.WriteHeader(http.StatusFound)
			fmt.Fprint(w, `{"access_token": "t1"}`)
		default:
			http.SetCookie(w, &http.Cookie{Name: "cart", Value: "1"})
		}
	})
	r := runJSON(t, 0, "-n", "20", "-H", "X-Token: {{saved.token}}", scenarioFor(t, server, `
headers: {Authorization: "Bearer {{saved.token}}"}
setup:
  - {url: /form, save: {csrf: {pattern: 'value="(\w+)"'}}}
  - {url: "/login?csrf={{saved.csrf}}", save: {token: json.access_token}}
requests: [{url: /plain}, {steps: [{url: /first}, {url: /second}]}]`))
	want := map[string]string{
		"/form": "||", "/login?csrf=c1": "||session=before",
		"/plain": "Bearer t1|t1|session=after", "/first": "Bearer t1|t1|session=after", "/second": "Bearer t1|t1|session=after; cart=1",
	}
	for _, r := range server.requests() {
		if got := r.Header.Get("Authorization") + "|" + r.Header.Get("X-Token") + "|" + r.Header.Get("Cookie"); got != want[r.RequestURI] {
			t.Errorf("%s came with %s", r.URL, got)
		}
	}
	if len(server.requests()) != r.Scheduled+2 {
		t.Errorf("the server got %d requests, and the report has %d", len(server.requests()), r.Scheduled)
	}
}

func TestEachRowHasItsOwnLogin(t *testing.T) {
	t.Parallel()
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "token-", r.URL.Query().Get("u")) })
	runJSON(t, 0, "-n", "60", scenarioFor(t, server, `
data: u.csv
setup: [{url: "/login?u={{data.u}}", save: {token: body}}]
requests: [{url: "/own?u={{data.u}}&t={{saved.token}}"}, {url: "/any?t={{saved.token}}"}]`, "u.csv", "u\na\nb\nc\n"))
	used := map[string]int{}
	for _, r := range server.requests() {
		query := r.URL.Query()
		if used[query.Get("t")]++; r.URL.Path == "/own" && query.Get("t") != "token-"+query.Get("u") {
			t.Errorf("%s has another row's token", r.URL)
		}
	}
	if server.count("/login") != 3 || used["token-a"] != 20 || used["token-b"] != 20 || used["token-c"] != 20 {
		t.Errorf("%d logins, and tokens %v", server.count("/login"), used)
	}
}

func TestSetupIsRepeatedAndAFailedRepeatKeepsTheOldValues(t *testing.T) {
	t.Parallel()
	var logins atomic.Int64
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/login" {
			return
		}
		if n := logins.Add(1); n == 2 {
			http.Error(w, "busy, keep token-1", http.StatusServiceUnavailable)
		} else {
			fmt.Fprint(w, "token-", n)
		}
	})
	path := scenarioFor(t, server, `
setup: [{url: /login, save: {token: body}}]
setup_every: 200ms
requests: [{steps: [{url: "/first?t={{saved.token}}", think: 1s}, {url: "/second?t={{saved.token}}"}]}]`)
	invoke(t, "run", "--quiet", "--rate", "100", "-n", "30", "--arrivals", "even", path).
		expect(t, 0, "during the run, 1 failed", "setup failed at GET /login: got 503: busy, keep ***")
	for _, r := range server.requests() {
		// A flow in progress takes up the new token too.
		if token := r.URL.Query().Get("t"); r.URL.Path == "/second" && token == "token-1" || r.URL.Path != "/login" && !strings.HasPrefix(token, "token-") {
			t.Errorf("got %s", r.URL)
		}
	}
}

func TestAPlainRequestRenewsAValueFromSetup(t *testing.T) {
	t.Parallel()
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Next", r.URL.Query().Get("at")+"x") })
	runJSON(t, 0, "--rate", "max", "-c", "1", "-n", "3", scenarioFor(t, server, `
setup: [{url: /, save: {at: header.Next}}]
requests: [{url: "/?at={{saved.at}}", save: {at: header.Next}}]`))
	if got := server.requests()[3].URL.RawQuery; got != "at=xxx" {
		t.Errorf("the third request had %s", got)
	}
}

func TestAFailedSetupSendsNoLoadAndShowsTheAnswer(t *testing.T) {
	t.Parallel()
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("u") == "b" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintf(w, "{\"error\": \"bad password %s\x1b\"}", r.URL.Query().Get("p"))
	})
	for setup, want := range map[string]string{
		"{url: '/login?u={{data.u}}&p={{data.password}}'}":             `u.csv:3: got 401: {"error": "bad password ***` + "\ufffd",
		"{url: '/login?u=b&p=a%40b', json: '{\"password\": \"a@b\"}'}": `got 401: {"error": "bad password ***`,
		"{url: /login, save: {token: json.token}}":                     `setup failed at GET /login: save token from json.token: not JSON: {"error"`,
		"{url: /login, expect: {status: 201}}":                         `status is 201: got 200: {"error"`,
		"{url: 'http://127.0.0.1:1/login'}":                            "no answer (refused)",
	} {
		path := scenarioFor(t, server, "data: u.csv\nsetup: ["+setup+"]\nrequests: [{url: /load}]", "u.csv", "u,password\na,hunter1\nb,hunter2\n")
		for _, command := range []string{"run", "capacity"} {
			invoke(t, command, path).expect(t, 2, want)
		}
	}
	if server.count("/load") > 0 {
		t.Error("load was sent")
	}
}

func TestSecretsStayOutOfReportsWhenTheServerEchoesThem(t *testing.T) {
	t.Parallel()
	// None looks like a token, and no key names one, so only knowing them hides them.
	secrets := []string{"plum/tart+jam", "biscuit", "walnut", "quince", "almond", "fennel", "hazel"}
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/login":
			http.SetCookie(w, &http.Cookie{Name: "a", Value: secrets[1]})
			fmt.Fprintf(w, `{"v": %q}`, secrets[0])
		case "/first":
			http.SetCookie(w, &http.Cookie{Name: "b", Value: secrets[2]})
			fmt.Fprintf(w, `{"v": %q}`, secrets[3])
		case "/unsaved":
			fmt.Fprintf(w, `{"v": %q, "echo": "%s"}`, secrets[4], secrets[4])
		default:
			_, password, _ := r.BasicAuth()
			fmt.Fprintf(w, `{"echo": "%s %s %s %s %s %s"}`, r.URL.RawQuery, r.Header.Get("X-V"), r.Header.Get("Cookie"), r.Header.Get("X-Api-Key"),
				password, base64.StdEncoding.EncodeToString([]byte(r.Header.Get("X-V"))))
		}
	})
	path := scenarioFor(t, server, `
headers: {X-V: "{{saved.v}}", X-Api-Key: fennel}
setup: [{url: /login, save: {v: json.v}}]
requests:
  - {url: "/echo?{{saved.v}}", expect: {status: 201}}
  - {url: /unsaved, expect: {json: {echo: ""}}, save: {w: json.v}}
  - steps:
    - {url: /first, save: {w: json.v}}
    - {url: "/echo?{{saved.w}}", expect: {json: {echo: "{{saved.w}}"}}}`)
	file := filepath.Join(t.TempDir(), "run")
	run := invoke(t, "run", "-n", "60", "--seed", "1", "-u", "me:hazel", "--out", file, path).expect(t, 1, `got 200: {"echo": "*** *** a=*** *** *** ***`, `got "***"`, `got "*** *** a=***; b=***`)
	stored, _ := os.ReadFile(file)
	all := run.stdout + run.stderr + string(stored) + invoke(t, "report", "--json", file).stdout + invoke(t, "report", "--html", file).stdout
	for _, secret := range append(secrets, url.QueryEscape(secrets[0]), base64.RawStdEncoding.EncodeToString([]byte(secrets[0]))) {
		if strings.Contains(all, secret) {
			t.Errorf("%s got out", secret)
		}
	}
}

func TestOneUsersValuesStayOutOfAnAnswerToAnother(t *testing.T) {
	t.Parallel()
	const shown = "plum fig pear quince"
	var carts atomic.Int64
	echoed := make(chan struct{})
	server := startCounter(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/cart":
			// The first flow gets its values only after another request has been shown them.
			if carts.Add(1) == 1 {
				<-echoed
				time.Sleep(1200 * time.Millisecond)
				http.SetCookie(w, &http.Cookie{Name: "a", Value: "fig"})
				fmt.Fprint(w, "plum")
			} else {
				fmt.Fprint(w, "other")
			}
		case "/recent":
			fmt.Fprint(w, "recent: ", shown)
		}
	})
	go func() {
		defer close(echoed)
		for server.count("/recent") == 0 && t.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}()
	path := scenarioFor(t, server, `
data: u.csv
requests:
  - {url: /recent, expect: {status: 201}}
  - steps: [{url: /cart, save: {v: body}}, {url: "/pay?{{saved.v}}"}]`, "u.csv", "password\npear\nquince\n")
	file := filepath.Join(t.TempDir(), "run")
	invoke(t, "run", "-n", "30", "--seed", "1", "--timeout", "1m", "--out", file, path).expect(t, 1, "got 200: recent: *** *** *** ***")
	if stored, _ := os.ReadFile(file); strings.Count(string(stored), "recent: ") != strings.Count(string(stored), "recent: *** *** *** ***") {
		t.Errorf("the file has:\n%s", stored)
	}
}
