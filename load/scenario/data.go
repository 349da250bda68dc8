package scenario

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/load"
)

const (
	maxData = 32 << 20
	maxRows = 1_000_000
	maxLine = 1 << 20
)

// ReadData reads a CSV file whose first row names the columns. It passes over
// empty rows, and trims the spaces round values that are not in quotes.
func ReadData(path string) (*load.Data, error) {
	text, err := readText(path, maxData)
	if err != nil {
		return nil, err
	}
	if bytes.Count(text, []byte("\n")) > 2*maxRows {
		return nil, fmt.Errorf("%s is over the limit of %d rows", path, maxRows)
	}
	lines := bytes.Split(text, []byte("\n"))
	if i := slices.IndexFunc(lines, func(line []byte) bool { return len(line) > maxLine }); i >= 0 {
		return nil, fmt.Errorf("%s:%d: the line is over the limit of %d MiB", path, i+1, maxLine>>20)
	}
	text, comma := separator(text)
	records := csv.NewReader(bytes.NewReader(text))
	records.Comma = comma
	records.FieldsPerRecord, records.TrimLeadingSpace = -1, !unicode.IsSpace(comma)
	data := &load.Data{}
	for {
		values, err := records.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf(`%s:%d: %w; a quoted value ends right before a comma or the line's end, and a quote in it is written ""`,
				path, parseErr.StartLine, parseErr.Err)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:1: %w", path, err)
		}
		for i := range values {
			line, column := records.FieldPos(i)
			if raw := lines[line-1]; column > len(raw) || raw[column-1] != '"' {
				values[i] = strings.TrimSpace(values[i])
			}
		}
		line, _ := records.FieldPos(0)
		row := load.Row{Values: values, Where: fmt.Sprintf("%s:%d", path, line)}
		if err := addRow(data, row); err != nil {
			return nil, fmt.Errorf("%s: %w", row.Where, err)
		}
	}
	if len(data.Rows) == 0 {
		return nil, fmt.Errorf("%s has no rows; its first line names the columns, and the values follow", path)
	}
	return data, nil
}

// sepLine is how a file tells Excel its separator. Saved again, the line may
// have gained quotes or empty cells.
var sepLine = regexp.MustCompile(`(?i)^"?sep=([^\w"\n])"?[,;\t ]*\n`)

// separator is the one on Excel's sep= line, which it leaves empty. Without
// that it is the first comma, semicolon or tab among the column names.
func separator(text []byte) (rest []byte, comma rune) {
	if found := sepLine.FindSubmatch(text); found != nil {
		return text[len(found[0])-1:], bytes.Runes(found[1])[0]
	}
	names, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
	if i := bytes.IndexAny(bytes.TrimSpace(names), ",;\t"); i >= 0 {
		return text, rune(names[i])
	}
	return text, ','
}

func addRow(data *load.Data, row load.Row) error {
	switch {
	case !slices.ContainsFunc(row.Values, func(v string) bool { return v != "" }):
		return nil
	case data.Columns == nil:
		data.Columns = row.Values
		return checkColumns(row.Values)
	case len(row.Values) != len(data.Columns):
		return fmt.Errorf("the row has %s, and the first line names %s; remove any title above the names, and put quotes round a value with a comma",
			show.Count(len(row.Values), "value"), show.Count(len(data.Columns), "column"))
	case slices.Equal(row.Values, data.Columns):
		return errors.New("the row repeats the column names; remove it")
	case len(data.Rows) == maxRows:
		return fmt.Errorf("the file is over the limit of %d rows", maxRows)
	}
	data.Rows = append(data.Rows, row)
	return nil
}

func checkColumns(names []string) error {
	seen := map[string]bool{}
	for _, name := range names {
		if name = strings.ToLower(name); seen[name] && name != "" {
			return fmt.Errorf("two columns are named %q", name)
		}
		seen[name] = true
	}
	return nil
}
