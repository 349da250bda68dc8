package load

import (
	"encoding/json"
	"html"
	"net/url"
	"strings"
)

// place is where in a request a value stands, which decides how it is escaped.
type place int

const (
	inText place = iota
	inUser
	inPath
	inQuery // also a form body
	inHeader
	inXML
	inJSON
	inJSONString
	asLink // for the whole path and query
)

// bodyPlace goes by the content type. Without one, or with the one that curl's
// -d implies, it goes by the body itself.
func bodyPlace(contentType, body string) place {
	contentType, body = strings.ToLower(contentType), strings.TrimSpace(body)
	looksLikeJSON := strings.HasPrefix(body, "[") || strings.HasPrefix(body, "{") && !strings.HasPrefix(body, "{{")
	isForm := strings.Contains(contentType, "x-www-form-urlencoded")
	switch {
	case strings.Contains(contentType, "json"), looksLikeJSON && (contentType == "" || isForm):
		return inJSON
	case isForm:
		return inQuery
	case strings.Contains(contentType, "xml"):
		return inXML
	}
	return inText
}

// after returns the place that follows fixed text.
func (p place) after(text string) place {
	if p == inPath && strings.Contains(text, "?") {
		return inQuery
	}
	if p != inJSON && p != inJSONString {
		return p
	}
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\':
			i++
		case text[i] == '"' && p == inJSON:
			p = inJSONString
		case text[i] == '"':
			p = inJSON
		}
	}
	return p
}

func (p place) escape(value string) string {
	switch p {
	case inUser:
		return url.User(value).String()
	case inPath:
		return url.PathEscape(value)
	case inQuery:
		return url.QueryEscape(value)
	case inXML:
		return html.EscapeString(value)
	case inJSON, inJSONString:
		// Outside quotes a number, true, false or null stands for itself. Anything
		// else becomes a string, so that a value never adds structure.
		if p == inJSON && json.Valid([]byte(value)) && !strings.ContainsAny(value, `{["`) {
			return value
		}
		quoted, _ := json.Marshal(value) // cannot fail on a string
		if p == inJSONString {
			quoted = quoted[1 : len(quoted)-1]
		}
		return string(quoted)
	}
	return value
}
