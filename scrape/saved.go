package scrape

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/resiltop/resiltop/internal/textfile"
)

// readSaved reads a page from a file.
func readSaved(s source) *reading {
	text, err := textfile.Read(s.file, maxPageBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return failure(s.name + ": no such file; a source is a metrics URL, a HOST:PORT or a saved page")
	}
	if err != nil {
		return failure(err.Error())
	}
	base := filepath.Base(s.file)
	r, err := readPage(bytes.NewReader(text), strings.TrimSuffix(base, filepath.Ext(base)))
	switch {
	case err == nil:
		r.At, r.Saved = wallClock(), true
		return r
	case errors.Is(err, errHTML):
		return failure(s.name + " holds HTML, not metrics; save the page with curl -o FILE URL")
	case errors.Is(err, errJSON):
		return failure(s.name + " holds JSON, not metrics; give a file_sd list with --sources")
	case errors.Is(err, errGarbage):
		return failure(fmt.Sprintf("%s %v; give a list of sources with --sources, and a recording to resiltop replay", s.name, err))
	case errors.Is(err, errEmpty):
		return failure(s.name + " is empty; save the page with curl -o FILE URL")
	}
	return failure(s.name + " " + explain(err))
}

func failure(problem string) *reading { return &reading{At: wallClock(), Problem: problem} }
