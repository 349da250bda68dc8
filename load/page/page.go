// Package page holds what loadgen's HTML reports share: charts, tables and the style.
package page

import (
	"embed"
	"html/template"
	"io"
	"time"
)

//go:embed parts.html page.css page.js
var parts embed.FS

// Write fills in a page's template, which may use those of parts.html and page.js.
func Write[T any](w io.Writer, source string, data T) error {
	t, err := template.New("page").ParseFS(parts, "*")
	if err == nil {
		_, err = t.Parse(source)
	}
	if err != nil {
		return err
	}
	return t.Execute(w, data)
}

// Strip is one breaker's states along the time axis.
type Strip struct {
	Name  string
	Spans []Span
}

// Span is placed in percent of the axis.
type Span struct {
	State       string
	Left, Width float64
}

// Add takes the next reading, which holds for a second unless another follows.
func (s *Strip) Add(state string, at, axis time.Duration) {
	left, n := min(100*at.Seconds()/axis.Seconds(), 100), len(s.Spans)
	if n == 0 {
		s.Spans = append(s.Spans, Span{State: state})
	} else if last := &s.Spans[n-1]; last.State != state {
		last.Width = left - last.Left
		s.Spans = append(s.Spans, Span{State: state, Left: left})
	}
	last := &s.Spans[len(s.Spans)-1]
	last.Width = min(left+100/axis.Seconds(), 100) - last.Left
}
