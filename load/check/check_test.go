package check

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/load/internal/wire"
)

func answer(body string, namesAndValues ...string) *Answer {
	a := &wire.Answer{Body: []byte(body)}
	for pair := range slices.Chunk(namesAndValues, 2) {
		a.Header = wire.AppendField(a.Header, pair[0], pair[1])
	}
	return &Answer{Answer: a}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func text(path, want string) Check    { return Text(must(ParsePath(path)), want) }
func literal(path, want string) Check { return Literal(must(ParsePath(path)), want) }
func filled(source string) Check      { return NotEmpty(must(ParseSource(source))) }

const order = ` {"id": 9007199254740993, "state": "paid", "total": 19.90, "big": 1e3, "zip": "01234", "count": "3", "zero": 0,
	"city": "S\u00e3o \"P\"", "gift": false, "note": null, "tags": [ ], "meta": {}, "blank": "",
	"a.b": 1, "@type": "Order", "st*": 2, "items": [{"sku": "tea"}, {"sku": "cocoa"}]} `

func TestChecksOnAnAnswer(t *testing.T) {
	a := answer(order, "Content-Type", "application/json; charset=utf-8", "X-Count", "10", "Vary", "A", "vary", "B, C", "Set-Cookie", "s=1; Path=/")
	for holds, checks := range map[bool][]Check{
		true: {
			text("state", "paid"), text("$.items[1].sku", "cocoa"), text("items.0.sku", "tea"), text("city", `São "P"`),
			text("zip", "01234"), text("@type", "Order"), text("blank", ""),
			literal("id", "9007199254740993"), literal("total", "19.9"), literal("big", "1000"), literal("zero", "0.0"),
			literal("gift", "false"), literal("note", "null"), literal("tags", "[]"), literal("meta", "{}"),
			literal("items.#", "2"), literal("tags.#", "0"), literal(`a\.b`, "1"), literal("st*", "2"), literal("count", "3").ForProtobuf(),
			must(Header("content-type", "application/json")), must(Header("Vary", "C")), must(Header("X-Count", "10")),
			Contains(`"paid"`), filled("json"), filled("json.items"), filled("json.zero"), filled("json.gift"), filled("header.vary"), filled("cookie.s"), filled("body"),
		},
		false: {
			text("state", "Paid"), text("state", "pai"), text("nothing", ""), text("id", "9007199254740993"), text("note", "null"), text("sta?e", "paid"),
			literal("id", "9007199254740992"), literal("id", "9.007199254740992e15"), literal("total", "199"), literal("big", "1"), literal("count", "3"),
			literal("nothing", "null"), literal("items", "[]"), literal("meta", "[]"), literal("blank", "[]"), literal("zero", "false"), literal("state.#", "0"),
			must(Header("X-Count", "1")), must(Header("X-None", "")), Contains("unpaid"),
			filled("json.tags"), filled("json.meta"), filled("json.note"), filled("json.blank"), filled("json.items.2"), filled("header.ETag"), filled("cookie.t"),
		},
	} {
		for _, c := range checks {
			if c.Holds(a, c.Want) != holds {
				t.Errorf("%s: want %t", c, holds)
			}
		}
	}
	if c := text("id", "{{saved.id}}"); !c.Holds(a, "9007199254740993") || c.Holds(a, "9007199254740992") {
		t.Error("a placeholder must match a number, and exactly")
	}
}

func TestOnlyWholeJSONPasses(t *testing.T) {
	c := text("state", "paid")
	for body, want := range map[string]bool{
		"\ufeff" + `{"state":"paid"}`: true, `{"state":"paid","items":[`: false, `<p>{"state":"paid"}`: false, `{"state":"paid"} oops`: false, "": false,
	} {
		if c.Holds(answer(body), c.Want) != want {
			t.Errorf("%q: want %t", body, want)
		}
	}
	cut := answer(`{"state":"paid"}`)
	cut.Unread = errors.New("too large")
	if got := secrets().Show(c.Describe(cut)); c.Holds(cut, c.Want) || got != "too large" {
		t.Errorf("a body that was not read whole passed, or gave %q", got)
	}
}

func TestSourcesFindValues(t *testing.T) {
	a := answer(order, "Location", "/orders/17?x=1", "Set-Cookie", "csrf=old", "set-cookie", "csrf=new; HttpOnly")
	for _, c := range []struct {
		source, pattern string
		want            Value
	}{
		{"json.id", "", Value{Text: "9007199254740993", JSON: "9007199254740993"}},
		{"json.zip", "", Value{Text: "01234", JSON: `"01234"`}},
		{"json.items[0]", "", Value{Text: `{"sku": "tea"}`, JSON: `{"sku": "tea"}`}},
		{"header.location", "", Value{Text: "/orders/17?x=1"}},
		{"header.Location", `/orders/(\d+)`, Value{Text: "17"}},
		{"cookie.csrf", "", Value{Text: "new"}},
		{"body", `c\w+a`, Value{Text: "cocoa"}},
	} {
		source := must(ParseSource(c.source))
		if c.pattern != "" {
			source = must(source.Matching(c.pattern))
		}
		if got, found := source.Find(a); !found || got != c.want {
			t.Errorf("%s %s gave %q, want %q", c.source, c.pattern, got, c.want)
		}
	}
	for _, bad := range []string{"id", "jsonx", "json.a..b", "json.a[*]", "json.a.*.b", "json.a.#.b", "json.a[-1]", "header.", "header.a b"} {
		if _, err := ParseSource(bad); err == nil {
			t.Errorf("%q passed for a source", bad)
		}
	}
}

func secrets(values ...string) Secrets { return Secrets{Own: values} }

func TestQuotesHideSecrets(t *testing.T) {
	const token = "secret-token-value"
	for _, c := range []struct{ text, secret, want string }{
		{"bad token " + token + "!", token, "bad token ***!"},
		{"bad token secret-token-v...", token, "bad token ***..."},
		{strings.Repeat("x ", 78) + token, token, strings.Repeat("x ", 78) + "***"},
		{"got " + base64.StdEncoding.EncodeToString([]byte("hunter")), "hunter", "got ***"},
		{`a/b c" a%2Fb+c%22 a\/b c\" a/b c&#34;`, `a/b c"`, "*** *** *** ***"},
		{`{"city":"S\u00e3o"}`, "São", `{"city":"***"}`},
		{"order 7 of 170, order_7", "7", "order *** of 170, order_***"},
		{"new token eyJhbGciOiJIUzI1NiJ9x8 for customer_preferences_v2", "", "new token *** for customer_preferences_v2"},
		{`{"Refresh_Token": "a\"b", "error": "bad token"}`, "", `{"Refresh_Token": "***", "error": "bad token"}`},
		{"no /cb?api_key=abc&page=2", "", "no /cb?api_key=***&page=2"},
		{`/cb?code=abc {"code": "E1", "author": "A", "passed": "no", "x-auth": "b"}`, "", `/cb?code=*** {"code": "E1", "author": "A", "passed": "no", "x-auth": "***"}`},
		{"a\r\n\t b\xff", "", "a b\ufffd"},
		{strings.Repeat("é", 5000), "", strings.Repeat("é", maxQuote) + "…"},
	} {
		if got := secrets(c.secret).Show(NewQuote("", c.text, "")); got != c.want {
			t.Errorf("%.60q:\ngot  %s\nwant %s", c.text, got, c.want)
		}
	}
}

// kilobyte has the value to check at its end.
func kilobyte() string {
	var items []string
	for i := range 14 {
		items = append(items, fmt.Sprintf(`{"id":%d,"sku":"item-%04d","price":19.5,"tags":["new","sale"],"ok":true}`, 1000+i, i))
	}
	return `{"items":[` + strings.Join(items, ",") + `],"total":273.0,"state":"paid"}`
}

func TestPassingChecksDoNotAllocate(t *testing.T) {
	read := answer(kilobyte(), "Content-Type", "application/json; charset=utf-8").Answer
	checks := []Check{text("state", "paid"), literal("total", "273"), literal("items.#", "14"), filled("json.items"), Contains("paid"), must(Header("Content-Type", "application/json"))}
	for _, c := range checks {
		if n := testing.AllocsPerRun(20, func() {
			if !c.Holds(&Answer{Answer: read}, c.Want) {
				t.Fatalf("%s failed", c)
			}
		}); n > 0 {
			t.Errorf("%s allocates %g times", c, n)
		}
	}
}

func BenchmarkJSONCheck(b *testing.B) {
	read, c := answer(kilobyte()).Answer, text("state", "paid")
	b.SetBytes(int64(len(read.Body)))
	for b.Loop() {
		c.Holds(&Answer{Answer: read}, c.Want)
	}
}

func TestAProtobufFieldGoesByEitherName(t *testing.T) {
	a := answer(`{"inStockNow": 1, "inStock": "2", "byName": {"a_b": 3}}`)
	for _, c := range []Check{literal("in_stock", "2"), literal("inStock", "2"), literal("by_name.a_b", "3")} {
		if forProtobuf := c.ForProtobuf(); !forProtobuf.Holds(a, c.Want) || c.Holds(a, c.Want) {
			t.Errorf("%s must hold for protobuf, and only for that", c)
		}
	}
}

func TestNotEmptyFailsOnEveryKindOfNothing(t *testing.T) {
	const unset = `{"id": "0", "state": "STATE_UNSPECIFIED", "count": 0, "ok": false, "name": "", "tags": [], "user": null}`
	for _, c := range []struct {
		check       Check
		empty, full string
	}{
		{filled("body"), " [ ]\n", "[0]"}, {filled("body"), "{}", "{} and more"}, {filled("body"), "null", "0"},
		{filled("json.#"), "[]", "[0]"}, {filled("json.items.#"), `{"items": []}`, `{"items": [0]}`},
		{filled("body").ForProtobuf(), unset, `{"id": "0", "user": {"age": 1}}`}, {filled("json").ForProtobuf(), "[]", "[" + unset + "]"},
		{filled("json.id").ForProtobuf(), unset, `{"id": "7"}`}, {filled("json.count").ForProtobuf(), unset, `{"count": 0.5}`},
		{filled("json.state").ForProtobuf(), unset, `{"state": "STATE_PAID"}`}, {filled("json.ok").ForProtobuf(), unset, `{"ok": true}`},
	} {
		if c.check.Holds(answer(c.empty), "") || !c.check.Holds(answer(c.full), "") {
			t.Errorf("%s must fail on %s and pass on %s", c.check, c.empty, c.full)
		}
	}
}

func TestACheckOnASecretShowsNeitherValue(t *testing.T) {
	a := answer(`{"access_token": "real"}`, "X-Auth", "real")
	for _, c := range []Check{text("access_token", "wanted"), must(Header("X-Auth", "wanted"))} {
		if got := c.String() + secrets().Show(c.Describe(a)); strings.Contains(got, "real") || strings.Contains(got, "wanted") {
			t.Error(got)
		}
	}
}
