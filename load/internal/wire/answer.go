package wire

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"strings"
)

// Keep says which parts of an answer are wanted. The rest is dropped as it streams.
type Keep uint8

// The parts of an answer.
const (
	KeepHeader Keep = 1 << iota // with the trailer
	KeepBody
)

// Limits on an answer.
const (
	MaxHeader = 256 << 10
	MaxBody   = 4 << 20 // that is kept
)

// The errors of an answer that is too large.
var (
	ErrLargeHeader = errors.New("the answer's header or trailer is over the limit of 256 KiB")
	ErrLargeBody   = errors.New("the body is over the limit of 4 MiB")
)

// Answer holds the parts that a request asked to keep.
type Answer struct {
	// Header has a "name:value\n" for each field, those of the trailer last.
	Header []byte
	Body   []byte
	// Unread says why Body is not the whole body.
	Unread error
	// Room, if set, is a lower limit than MaxBody.
	Room int
}

// Reset empties the answer. It keeps its room, unless that is large.
func (a *Answer) Reset() {
	if cap(a.Header)+cap(a.Body) > 256<<10 {
		*a = Answer{}
	}
	a.Header, a.Body, a.Unread = a.Header[:0], a.Body[:0], nil
}

// AppendField adds a field to the lines of a header.
func AppendField[Text string | []byte](header []byte, name, value Text) []byte {
	return append(append(append(append(header, name...), ':'), value...), '\n')
}

// Write adds to the body, up to its limit. It never fails.
func (a *Answer) Write(p []byte) (int, error) {
	room := cmp.Or(a.Room, MaxBody) - len(a.Body)
	if len(p) > room {
		a.Unread = ErrLargeBody
	}
	a.Body = append(a.Body, p[:min(room, len(p))]...)
	return len(p), nil
}

// Values yields the value of each field with this name, in any case.
func (a *Answer) Values(name string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for line := range bytes.Lines(a.Header) {
			n := len(name)
			if len(line) > n && line[n] == ':' && strings.EqualFold(string(line[:n]), name) && !yield(line[n+1:len(line)-1]) {
				return
			}
		}
	}
}

// Get returns the value of the first field with this name, in any case.
func (a *Answer) Get(name string) (value []byte, found bool) {
	for value := range a.Values(name) {
		return value, true
	}
	return nil, false
}
