package scenario

import (
	"fmt"
	"strings"

	"github.com/resiltop/resiltop/load"
)

const maxHeaderFile = 1 << 20

// ParseHeader reads curl's "Name: value", or "Name;" for an empty header.
func ParseHeader(line string) (load.Header, error) {
	if name, empty := strings.CutSuffix(strings.TrimSpace(line), ";"); empty && !strings.Contains(name, ":") {
		line = name + ":"
	}
	return load.ParseHeader(line)
}

// ReadHeaders reads a file with a header on each line, as curl's -H @FILE does.
func ReadHeaders(path string) ([]load.Header, error) {
	text, err := readText(path, maxHeaderFile)
	if err != nil {
		return nil, err
	}
	var headers []load.Header
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		header, err := ParseHeader(line)
		if len(headers) == load.MaxHeaders {
			err = errManyHeaders
		}
		header.Where = fmt.Sprintf("%s:%d", path, number)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", header.Where, err)
		}
		headers = append(headers, header)
	}
	if len(headers) == 0 {
		return nil, fmt.Errorf("%s has no headers; write one on each line, as 'Name: value'", path)
	}
	return headers, nil
}
