package load

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/net/http/httpguts"
)

// Data is a table of values. Requests that use it take its rows in turn, and
// start over after the last.
type Data struct {
	Columns []string
	Rows    []Row
}

// Row holds one value for each column.
type Row struct {
	Values []string
	// Where names the row in errors, as in "users.csv:12".
	Where string
}

// Literal returns text in which nothing is taken for a placeholder.
func Literal(text string) string { return strings.ReplaceAll(text, "{{", "{{{{") }

// valueKind is a set of the kinds of value that change with each request.
type valueKind uint8

const (
	sequenceValue valueKind = 1 << iota
	uuidValue
	dataValue
	savedValue
	cookieValue
)

// template is text with gaps. What can be escaped ahead of the run has been.
type template []part

// part is fixed text, or one value.
type part struct {
	text   string
	kind   valueKind
	column []string // by row
	// A saved value is escaped for its place each time that it is used.
	slot      int
	place     place
	cookieURL *cookieURL
}

func (t template) withText(text string) template {
	if last := len(t) - 1; last >= 0 && t[last].kind == 0 {
		t[last].text += text
		return t
	}
	return append(t, part{text: text})
}

func (t template) with(more template) template {
	for _, p := range more {
		if p.kind == 0 {
			t = t.withText(p.text)
		} else {
			t = append(t, p)
		}
	}
	return t
}

func (t template) uses() (kinds valueKind) {
	for _, p := range t {
		kinds |= p.kind
	}
	return kinds
}

func (t template) render(to []byte, j *job) []byte {
	for i := range t {
		switch p := &t[i]; p.kind {
		case sequenceValue:
			to = strconv.AppendInt(to, j.sequence, 10)
		case uuidValue:
			to = appendUUID(to, &j.id)
		case dataValue:
			to = append(to, p.column[j.row]...)
		case savedValue:
			to = appendSaved(to, j.saved(p.slot), p.place)
		case cookieValue:
			to = appendCookies(to, p.text, p.cookieURL, j)
		default:
			to = append(to, p.text...)
		}
	}
	return to
}

// appendUUID is id.String without its allocation.
func appendUUID(to []byte, id *uuid.UUID) []byte {
	to = hex.AppendEncode(to, id[:4])
	for _, group := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		to = hex.AppendEncode(append(to, '-'), group)
	}
	return to
}

// values fills in placeholders for all requests of a plan.
type values struct {
	data    *Data
	escaped map[escapedColumn][]string
	saved   variables
	// fromEnv are the values that came from the environment, which are secrets.
	fromEnv []string
}

type escapedColumn struct {
	name  string
	place place
}

// parse reads text that begins in the given place.
func (v *values) parse(text string, at place) (template, error) {
	var t template
	var fixed strings.Builder
	for {
		before, after, found := strings.Cut(text, "{{")
		fixed.WriteString(before)
		at = at.after(before)
		if rest, isLiteral := strings.CutPrefix(after, "{{"); isLiteral {
			fixed.WriteString("{{")
			text = rest
			continue
		}
		t = t.withText(fixed.String())
		fixed.Reset()
		if !found {
			return t, nil
		}
		name, rest, closed := strings.Cut(after, "}}")
		if !closed {
			return nil, errors.New("a {{ is not closed; write {{{{ to send the two braces themselves")
		}
		value, err := v.placeholder(strings.TrimSpace(name), at)
		if err != nil {
			return nil, err
		}
		t, text = t.with(value), rest
	}
}

func (v *values) placeholder(name string, at place) (template, error) {
	switch source, key, _ := strings.Cut(name, "."); {
	case name == "seq":
		return template{{kind: sequenceValue}}, nil
	case name == "uuid" && at == inJSON:
		return template{{text: `"`}, {kind: uuidValue}, {text: `"`}}, nil
	case name == "uuid":
		return template{{kind: uuidValue}}, nil
	case source == "env":
		secret, err := v.env(key, at)
		return template{{text: secret}}, err
	case source == "saved":
		return v.saved.use(key, at)
	case source == "data":
		column, err := v.column(key, at)
		return template{{kind: dataValue, column: column}}, err
	}
	return nil, fmt.Errorf("{{%.40s}} is not a placeholder; use {{uuid}}, {{seq}}, {{data.COLUMN}}, {{saved.NAME}} or {{env.NAME}}, "+
		"or write {{{{ to send the two braces themselves", name)
}

func (v *values) env(name string, at place) (string, error) {
	secret := os.Getenv(name)
	if secret == "" {
		return "", fmt.Errorf("the environment variable %s is empty or not set", name)
	}
	if at == inHeader && !httpguts.ValidHeaderFieldValue(secret) {
		return "", fmt.Errorf("the environment variable %s holds a line break or control character, which a header cannot carry", name)
	}
	v.fromEnv = append(v.fromEnv, secret)
	return at.escape(secret), nil
}

func (v *values) column(name string, at place) ([]string, error) {
	if v.data == nil {
		return nil, fmt.Errorf("{{data.%s}} needs a data file", name)
	}
	index := slices.IndexFunc(v.data.Columns, func(column string) bool { return strings.EqualFold(column, name) })
	if index < 0 {
		// That line is not quoted: in a file with no names, it is somebody's password.
		return nil, fmt.Errorf("the data has no column %q; its first line must name the columns, and has %d", name, len(v.data.Columns))
	}
	key := escapedColumn{name, at}
	if column, ok := v.escaped[key]; ok {
		return column, nil
	}
	column := make([]string, len(v.data.Rows))
	for i, row := range v.data.Rows {
		if index >= len(row.Values) {
			return nil, fmt.Errorf("%s has no value for %s", row.Where, name)
		}
		if at == inHeader && !httpguts.ValidHeaderFieldValue(row.Values[index]) {
			return nil, fmt.Errorf("%s: %s holds a line break or control character, which a header cannot carry", row.Where, name)
		}
		column[i] = at.escape(row.Values[index])
	}
	v.escaped[key] = column
	return column, nil
}
