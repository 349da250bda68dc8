// Package textfile reads the text files that users hand to the commands.
package textfile

import (
	"fmt"
	"io"
	"os"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var lineEnd = regexp.MustCompile("\r\n?")

// Read returns a file's text as UTF-8 without a byte-order mark, with \n for every
// line end. It refuses a file of more than limit bytes without reading the rest.
func Read(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	raw, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(raw)) > limit {
		return nil, fmt.Errorf("%s is over the limit of %g MiB", path, float64(limit)/(1<<20))
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, fmt.Errorf("decoding %s: %w", path, err)
	}
	return lineEnd.ReplaceAllLiteral(text, []byte("\n")), nil
}
