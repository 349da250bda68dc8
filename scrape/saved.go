package scrape

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/resiltop/resiltop/internal/textfile"
	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// readSaved reads a page from a file.
func readSaved(s source) *measure.Reading {
	page, err := textfile.Read(s.file, text.MaxPageBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return failure(s.name + ": no such file; a source is a metrics URL, a HOST:PORT or a saved page")
	}
	if err != nil {
		return failure(err.Error())
	}
	base := filepath.Base(s.file)
	pages := dialect.Source{Name: measure.Name{Service: strings.TrimSuffix(base, filepath.Ext(base))}}
	r, err := pages.ReadText(bytes.NewReader(page), wallClock())
	switch {
	case err == nil:
		r.Saved = true
		return r
	case errors.Is(err, text.ErrHTML):
		return failure(s.name + " holds HTML, not metrics; save the page with curl -o FILE URL")
	case errors.Is(err, text.ErrJSON):
		return failure(s.name + " holds JSON, not metrics; give a file_sd list with --sources")
	case errors.Is(err, text.ErrGarbage):
		return failure(fmt.Sprintf("%s %v; give a list of sources with --sources, and a recording to resiltop replay", s.name, err))
	case errors.Is(err, text.ErrEmpty):
		return failure(s.name + " is empty; save the page with curl -o FILE URL")
	}
	return failure(s.name + " " + explain(err))
}
