package check

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func decoded(text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

// agree holds the reader against encoding/json: on whether the text is JSON,
// and then on every value in it.
func agree(t *testing.T, text string) {
	for _, path := range []Path{nil, {"items", "1", "sku"}, {"0"}, {Length}} {
		if s := (search{text: []byte(text)}); s.find(path) != json.Valid([]byte(text)) {
			t.Fatalf("%q, at %q: encoding/json says valid is %t", text, path, json.Valid([]byte(text)))
		}
	}
	var visit func(Path, any)
	a := answer(text)
	visit = func(path Path, want any) {
		for _, a := range []*Answer{a, answer(text)} {
			if got, found := a.json(path, false); !found || !reflect.DeepEqual(decoded(got.JSON), want) {
				t.Fatalf("%q, at %q: got %q, want %v", text, path, got.JSON, want)
			}
		}
		switch want := want.(type) {
		case map[string]any:
			for key, item := range want {
				visit(append(path, key), item)
			}
		case []any:
			visit(append(path, Length), json.Number(strconv.Itoa(len(want))))
			for i, item := range want {
				visit(append(path, strconv.Itoa(i)), item)
			}
		}
	}
	// Written again, a text with a repeated key comes out with fewer.
	again, _ := json.Marshal(decoded(text))
	if json.Valid([]byte(text)) && utf8.ValidString(text) && bytes.Count(again, []byte(":")) == strings.Count(text, ":") {
		visit(nil, decoded(text))
	}
}

var jsonSamples = []string{order, `[-0.5E+3, "\ud83d\ude00\n", [[], {}], {"k\u0041": {"": null}}, true]`, `"abcdefghijklmnop"`, "12", "[1,]", `{"a":1,}`}

func TestDamagedJSONReadsAsInTheStandardLibrary(t *testing.T) {
	const signs = "{}[],:\"\\ \n\x00\x1f-+.eEu01tfné"
	random := rand.New(rand.NewPCG(1, 2))
	for _, sample := range jsonSamples {
		for i := range len(sample) + 1 {
			agree(t, sample[:i])
			agree(t, sample[:i]+sample[min(i+1, len(sample)):])
			for range 6 {
				agree(t, sample[:i]+string(signs[random.IntN(len(signs))])+sample[min(i+random.IntN(2), len(sample)):])
			}
		}
	}
	if c := filled("json"); c.Holds(answer(strings.Repeat("[", 4<<20)), "") {
		t.Error("endless nesting passed")
	}
}

func FuzzJSON(f *testing.F) {
	for _, sample := range jsonSamples {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if len(text) < maxDepth && !strings.HasPrefix(text, "\ufeff") {
			agree(t, text)
		}
	})
}
