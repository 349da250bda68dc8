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
	return errors.New(parserDetail.ReplaceAllString(text, ""))
}
