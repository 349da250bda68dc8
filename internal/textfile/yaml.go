package textfile

import (
	"errors"
	"regexp"
	"strings"
)

// The parser goes on to quote a value, which may be a password, and Go types.
var parserDetail = regexp.MustCompile(" (`|into |in type ).*")

// YAMLError cuts an error from the parser that Prometheus' formats are read
// with down to its first line number and cause.
func YAMLError(err error) error {
	text := strings.Join(strings.Fields(err.Error()), " ")
	text = strings.TrimPrefix(strings.TrimPrefix(text, "yaml: "), "unmarshal errors: ")
	text = strings.Replace(text, "cannot start any token", "cannot start any token, such as a tab in an indent, or a backtick", 1)
	return errors.New(parserDetail.ReplaceAllString(text, ""))
}
