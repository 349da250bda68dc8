// Package check finds values in an answer, compares them with what was
// expected, and quotes an answer without its secrets.
package check

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/net/http/httpguts"

	"github.com/resiltop/resiltop/load/internal/wire"
)

// Answer is a server's answer, with what the checks so far have learnt of it.
type Answer struct {
	*wire.Answer
	validated, isJSON bool
}

// view does not copy, so its text lasts only as long as the answer does.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

var byteOrderMark = []byte("\ufeff")

// json finds nothing in a body that is not JSON from its first byte to its last.
func (a *Answer) json(path Path, camelCase bool) (v Value, found bool) {
	if a.Unread != nil || a.validated && !a.isJSON {
		return v, false
	}
	s := search{text: bytes.TrimPrefix(a.Body, byteOrderMark), valid: a.isJSON, camelCase: camelCase}
	switch a.validated, a.isJSON = true, s.find(path); {
	case !a.isJSON || s.found == nil && s.length < 0:
		return v, false
	case s.found == nil:
		v.JSON = strconv.Itoa(s.length)
	default:
		v.JSON = view(s.found)
	}
	if v.Text = v.JSON; v.isString() {
		v.Text = unquote(s.found)
	}
	return v, true
}

// Cookies are those that the answer sets.
func (a *Answer) Cookies() (cookies []*http.Cookie) {
	for value := range a.Values("Set-Cookie") {
		pair, attributes, _ := strings.Cut(string(value), ";")
		name, text, named := strings.Cut(pair, "=")
		name, text = strings.TrimSpace(name), strings.TrimSpace(text)
		// net/http would drop a cookie whose value is JSON or whose name has
		// brackets, which browsers keep. So it reads only the attributes.
		if cookie, err := http.ParseSetCookie("a=b;" + attributes); err == nil && named && name != "" && httpguts.ValidHeaderFieldValue(pair) {
			cookie.Name, cookie.Value = name, text
			if cookie.Quoted = len(text) > 1 && text[0] == '"' && text[len(text)-1] == '"'; cookie.Quoted {
				cookie.Value = text[1 : len(text)-1]
			}
			cookies = append(cookies, cookie)
		}
	}
	return cookies
}
