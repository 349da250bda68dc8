package http1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/resiltop/resiltop/load/internal/socket"
	"github.com/resiltop/resiltop/load/internal/wire"
)

const bufferSize = 4 << 10

// No error quotes the answer, which may echo a secret.
var (
	errNotHTTP   = errors.New("the answer is not HTTP/1.x; check the port, http:// against https://, and whether the server needs HTTP/2")
	errBadHeader = errors.New("the answer's header is malformed; look for a bad status or Content-Length, or a line without a colon")
	errBadChunk  = errors.New("the answer has a malformed chunk")
)

// answerReader reads the answers on one connection.
type answerReader struct {
	source source
	buffer *bufio.Reader
	// room is what is left of the limit on a header or a trailer.
	room int
	// last spares the parser a header that is the same as the one before. Many
	// servers change theirs only with the date, once a second.
	last struct {
		text   []byte
		head   head
		fields []byte // empty if they were not kept
	}
}

// source counts the stream's bytes, and keeps its error.
type source struct {
	stream io.Reader
	err    error
	bytes  int64
}

func (s *source) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.stream.Read(p)
	}
	if s.bytes += int64(n); n > 0 {
		return n, nil
	}
	return 0, s.err
}

func newAnswerReader(stream io.Reader) *answerReader {
	a := &answerReader{source: source{stream: stream}}
	a.buffer = bufio.NewReaderSize(&a.source, bufferSize)
	return a
}

// await blocks until the server says something, or the connection ends.
func (a *answerReader) await() {
	a.source.bytes = 0
	_, _ = a.buffer.Peek(1)
}

func (a *answerReader) read(r *wire.Request, into *wire.Answer) (o wire.Outcome, reusable bool) {
	var header, body *wire.Answer
	if r.Keep&wire.KeepHeader != 0 {
		header = into
	}
	if r.Keep&wire.KeepBody != 0 {
		body = into
	}
	h, err := a.readFinalHead(header)
	if err == nil && h.hasBody(r.Method) {
		switch {
		case h.chunked:
			err = a.readChunks(header, body)
		case h.encoded || h.length < 0:
			h.closes, err = true, a.readUntilClose(body)
		default:
			err = a.readBytes(h.length, body)
		}
	}
	switch {
	case err == nil:
		return wire.Outcome{Status: h.status, Bytes: a.source.bytes}, !h.closes && a.source.err == nil && a.buffer.Buffered() == 0
	case errors.Is(err, a.source.err):
		return socket.ReadOutcome(err), false
	}
	return wire.Outcome{Failure: wire.Protocol, Detail: err}, false
}

// readFinalHead passes over interim answers, such as 100 Continue.
func (a *answerReader) readFinalHead(keep *wire.Answer) (h head, err error) {
	for err == nil && h.status < 200 && h.status != http.StatusSwitchingProtocols {
		h, err = a.readHead(keep)
	}
	return h, err
}

func (a *answerReader) readHead(keep *wire.Answer) (head, error) {
	held, _ := a.buffer.Peek(a.buffer.Buffered())
	last := &a.last
	if len(last.text) > 0 && bytes.HasPrefix(held, last.text) && (keep == nil || len(last.fields) > 0) {
		if keep != nil {
			keep.Header = append(keep.Header[:0], last.fields...)
		}
		_, err := a.buffer.Discard(len(last.text))
		return last.head, err
	}
	if keep != nil {
		keep.Header = keep.Header[:0]
	}
	read := a.source.bytes
	a.room, last.text, last.fields = wire.MaxHeader, last.text[:0], last.fields[:0]
	h, err := a.readStatusLine()
	if err == nil {
		err = a.readFields(&h, keep)
	}
	if err == nil && a.source.bytes == read { // so held is still what was parsed
		last.text, last.head = append(last.text, held[:len(held)-a.buffer.Buffered()]...), h
		if keep != nil {
			last.fields = append(last.fields, keep.Header...)
		}
	}
	return h, err
}

func (a *answerReader) readStatusLine() (head, error) {
	for {
		// Another protocol may never send a line break.
		if _, err := a.buffer.Peek(1); err != nil {
			return head{}, err
		}
		start, _ := a.buffer.Peek(min(a.buffer.Buffered(), len(version)))
		if start[0] != '\r' && start[0] != '\n' && string(start) != version[:len(start)] {
			return head{}, errNotHTTP
		}
		line, err := a.line()
		if err != nil {
			return head{}, err
		}
		if len(line) > 0 { // some servers put a blank line after a body
			return parseStatusLine(line)
		}
	}
}

// readFields reads up to a blank line.
func (a *answerReader) readFields(h *head, keep *wire.Answer) error {
	for {
		line, err := a.line()
		if err != nil || len(line) == 0 {
			return err
		}
		if isSpace(line[0]) { // the last field goes on
			if keep != nil && len(keep.Header) > 0 {
				keep.Header[len(keep.Header)-1] = ' '
				keep.Header = append(append(keep.Header, trim(line)...), '\n')
			}
			continue
		}
		colon := bytes.IndexByte(line, ':')
		if colon < 0 {
			return errBadHeader
		}
		name, value := trim(line[:colon]), trim(line[colon+1:])
		if err := h.note(name, value); err != nil {
			return err
		}
		if keep != nil {
			keep.Header = wire.AppendField(keep.Header, name, value)
		}
	}
}

func (a *answerReader) readChunks(header, body *wire.Answer) error {
	for {
		a.room = wire.MaxHeader
		line, err := a.line()
		if err != nil {
			return err
		}
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(trim(digits)), 16, 63)
		if err != nil {
			return errBadChunk
		}
		if size == 0 {
			return a.readFields(&head{length: -1}, header)
		}
		if err := a.readBytes(int64(size), body); err != nil {
			return err
		}
		if line, err = a.line(); err != nil {
			return err
		}
		if len(line) > 0 {
			return errBadChunk
		}
	}
}

// line returns the next line without its end, which may be a bare LF.
func (a *answerReader) line() ([]byte, error) {
	var long []byte
	for {
		part, err := a.buffer.ReadSlice('\n')
		if a.room -= len(part); a.room < 0 {
			return nil, wire.ErrLargeHeader
		}
		if err != nil || long != nil {
			long = append(long, part...)
			part = long
		}
		if err == nil {
			return bytes.TrimSuffix(part[:len(part)-1], []byte("\r")), nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
	}
}

func (a *answerReader) readUntilClose(keep *wire.Answer) error {
	if err := a.readBytes(1<<62, keep); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// sinks take large bodies in few reads, without a large buffer for every connection.
var sinks = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (a *answerReader) readBytes(length int64, keep *wire.Answer) error {
	if length <= bufferSize {
		part, err := a.buffer.Peek(int(length))
		if keep != nil {
			_, _ = keep.Write(part)
		}
		_, _ = a.buffer.Discard(len(part))
		return err
	}
	sink := sinks.Get().(*[32 << 10]byte)
	defer sinks.Put(sink)
	for length > 0 {
		n, err := a.buffer.Read(sink[:min(length, int64(len(sink)))])
		if err != nil {
			return err
		}
		if length -= int64(n); keep != nil {
			_, _ = keep.Write(sink[:n])
		}
	}
	return nil
}
