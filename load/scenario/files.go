package scenario

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/resiltop/resiltop/internal/textfile"
	"github.com/resiltop/resiltop/load"
)

const (
	maxBody   = 64 << 20
	maxBodies = 256 << 20 // of all requests together
)

var (
	errManyBodies  = fmt.Errorf("the bodies together are over the limit of %d MiB", maxBodies>>20)
	errManyHeaders = fmt.Errorf("a request is over the limit of %d headers", load.MaxHeaders)
)

// ReadBody reads a file that is to be sent byte for byte.
func ReadBody(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	body, err := io.ReadAll(io.LimitReader(f, maxBody+1))
	if len(body) > maxBody {
		return "", fmt.Errorf("%s is over the limit of %d MiB", path, maxBody>>20)
	}
	return string(body), err
}

// readText refuses another encoding, whose bytes would go out as they are.
func readText(path string, limit int64) ([]byte, error) {
	text, err := textfile.Read(path, limit)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s:%d: the text is not UTF-8; save the file as UTF-8", path, number)
		}
	}
	return text, nil
}
