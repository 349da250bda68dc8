// Package text reads pages in the Prometheus and OpenMetrics text formats. It
// is not expfmt, which fails a whole page on one odd line and is too slow for a fleet.
package text

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/resiltop/resiltop/internal/show"
)

// Limits that bound the memory that a broken source can take.
const (
	MaxPageBytes = 64 << 20 // after decompression
	MaxLineBytes = 64 << 10
	maxLineNotes = 3
)

// These continue a sentence that starts with the name of the source.
var (
	ErrTooLarge = fmt.Errorf("is over the limit of %d MiB for a page; check that it is a metrics page", MaxPageBytes>>20)
	ErrHTML     = errors.New("answered with HTML, not metrics")
	ErrJSON     = errors.New("answered with JSON, not metrics")
	ErrEmpty    = errors.New("is empty")
	ErrGarbage  = errors.New("is not in Prometheus' text format")
	ErrNoMetric = errors.New("has no known metric")
	// ErrOverLimit, from a [Page], ends the scan. Other errors skip their line.
	ErrOverLimit = errors.New("is over the limit")

	errLongLine = fmt.Errorf("it is over %d KiB long", MaxLineBytes>>10)
	errNoSample = errors.New("it is not a metric")
)

// Page receives the samples of the metrics that it wants. No other line is parsed.
type Page interface {
	// Help gives what follows "# HELP ".
	Help(text []byte)
	// Wants is asked for each metric's name, with underscores for dots.
	Wants(name []byte) bool
	// Add gives a sample of the metric that was last asked about.
	Add(Sample) error
}

// Stats is what is known of a page's lines.
type Stats struct {
	first        byte // that is not blank
	samples, bad int
	notes        []string
}

// Notes name the lines that were skipped.
func (t *Stats) Notes() []string {
	if more := t.bad - len(t.notes); more > 0 {
		return append(t.notes, "skipped "+show.Count(more, "more line"))
	}
	return t.notes
}

// WhyNothing explains a page that had no known metric.
func (t *Stats) WhyNothing() error {
	switch {
	case t.first == 0 && t.bad == 0:
		return ErrEmpty
	case t.first == '<':
		return ErrHTML
	case t.bad <= t.samples:
		return fmt.Errorf("%w among its %s series", ErrNoMetric, show.Number(float64(t.samples)))
	case t.first == '{' || t.first == '[':
		return ErrJSON
	}
	return fmt.Errorf("%w (%s)", ErrGarbage, strings.TrimPrefix(t.notes[0], "skipped "))
}

var (
	readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, MaxLineBytes) }}
	seed    = maphash.MakeSeed()
)

// ID gives the [Sample.ID] of a series that is written out.
func ID(series []byte) uint64 { return maphash.Bytes(seed, series) }

type scanner struct {
	page Page
	// bucketPrefix is the last line up to the value of its le label, if it was a bucket.
	bucketPrefix []byte
	bucketLabels Labels
	Stats
}

// Scan reads a page to its end.
func Scan(body io.Reader, page Page) (*Stats, error) {
	lines, limited := readers.Get().(*bufio.Reader), &io.LimitedReader{R: body, N: MaxPageBytes + 1}
	lines.Reset(limited)
	defer readers.Put(lines)
	defer lines.Reset(nil)
	s := scanner{page: page}
	if err := s.readLines(lines); err != nil {
		return nil, err
	}
	if limited.N == 0 {
		return nil, ErrTooLarge
	}
	return &s.Stats, nil
}

func (s *scanner) readLines(lines *bufio.Reader) error {
	for number := 1; ; number++ {
		line, err := lines.ReadSlice('\n')
		if number == 1 {
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
		}
		line = bytes.TrimSpace(line)
		if s.first == 0 && len(line) > 0 {
			s.first = line[0]
		}
		var bad error
		if errors.Is(err, bufio.ErrBufferFull) {
			bad = errLongLine
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = lines.ReadSlice('\n')
			}
		} else if len(line) > 0 && line[0] != '#' {
			bad = s.readSample(line)
		} else if help, found := bytes.CutPrefix(line, []byte("# HELP ")); found {
			s.page.Help(help)
		}
		if bad != nil {
			if errors.Is(bad, ErrOverLimit) {
				return bad
			}
			if s.bad++; s.bad <= maxLineNotes {
				s.notes = append(s.notes, fmt.Sprintf("skipped line %d: %v", number, bad))
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (s *scanner) readSample(line []byte) error {
	if bucket, ok := s.nextBucket(line); ok {
		return s.page.Add(bucket)
	}
	s.bucketPrefix = s.bucketPrefix[:0]
	name, rest, braced := cutName(line)
	if bytes.IndexByte(name, '.') >= 0 {
		name = bytes.ReplaceAll(name, []byte("."), []byte("_"))
	}
	if !s.page.Wants(name) {
		if !looksLikeSample(line) {
			return errNoSample
		}
		s.samples++
		return nil
	}
	var (
		sample Sample
		err    error
		tail   = string(rest)
	)
	if braced {
		if sample.Labels, tail, err = cutLabels(tail); err != nil {
			return err
		}
	}
	if sample.Value, sample.At, err = parseValue(tail); err != nil {
		return err
	}
	s.samples++
	series := line[:len(line)-len(tail)]
	sample.ID = ID(series)
	if bytes.HasSuffix(name, []byte("_bucket")) {
		if sample.Bound, err = strconv.ParseFloat(sample.Labels.Get("le"), 64); err != nil {
			sample.Bound = math.NaN()
		}
		if head, bound, found := bytes.Cut(series, boundLabel); found && bytes.IndexByte(bound, '"') == len(bound)-len(`"}`) {
			s.bucketPrefix, s.bucketLabels = append(s.bucketPrefix, series[:len(head)+len(boundLabel)]...), sample.Labels
		}
	}
	return s.page.Add(sample)
}

// cutName takes the metric's name off a line, with the brace that opens its
// labels. A name with dots stands inside the braces, in quotes.
func cutName(line []byte) (name, rest []byte, braced bool) {
	if inner, found := bytes.CutPrefix(line, []byte(`{"`)); found {
		name, rest, _ = bytes.Cut(inner, []byte(`"`))
		return name, bytes.TrimLeft(rest, ", \t"), true
	}
	end := nameLength(line)
	for name, rest = line[:end], line[end:]; len(rest) > 0 && isBlank(rest[0]); {
		rest = rest[1:]
	}
	rest, braced = bytes.CutPrefix(rest, []byte("{"))
	return name, rest, braced
}

var boundLabel = []byte(`",le="`)

// nextBucket reads a line that differs from the last only in its bound and
// count, as most lines do, without looking at its labels again.
func (s *scanner) nextBucket(line []byte) (sample Sample, ok bool) {
	rest, ok := bytes.CutPrefix(line, s.bucketPrefix)
	end := bytes.IndexByte(rest, '"')
	if !ok || len(s.bucketPrefix) == 0 || end < 0 || !bytes.HasPrefix(rest[end:], []byte(`"} `)) {
		return Sample{}, false
	}
	var badBound, badCount error
	sample.Bound, badBound = parseNumber(rest[:end])
	// A count that a time or an exemplar follows is rare enough to be read as any line is.
	sample.Value, badCount = parseNumber(rest[end+len(`"} `):])
	sample.Labels, sample.ID = s.bucketLabels, ID(line[:len(s.bucketPrefix)+end+len(`"}`)])
	return sample, badBound == nil && badCount == nil
}

// looksLikeSample judges a line that we do not need by its last word alone.
func looksLikeSample(line []byte) bool {
	start := len(line)
	for start > 0 && !isBlank(line[start-1]) && line[start-1] != '}' {
		start--
	}
	return start > 0 && start < len(line) && strings.IndexByte("0123456789+-.NI", line[start]) >= 0
}
