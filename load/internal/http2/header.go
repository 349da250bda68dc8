package http2

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http2/hpack"

	"github.com/resiltop/resiltop/load/internal/wire"
)

const (
	firstTableSize = 4096
	// maxRemembered bounds the blocks that a connection keeps in each direction,
	// and maxRememberedSize each of them.
	maxRemembered     = 16
	maxRememberedSize = 2 << 10
)

var errBadBlock = errors.New("an HTTP/2 header cannot be decompressed")

// encoder compresses the headers of one connection's requests.
type encoder struct {
	scheme string
	hpack  *hpack.Encoder
	block  bytes.Buffer
	// known has the blocks of fixed requests. They hold until the table changes.
	known   map[*wire.Request][]byte
	changed bool
}

func newEncoder(secure bool) *encoder {
	e := &encoder{scheme: "http", known: map[*wire.Request][]byte{}}
	if e.hpack = hpack.NewEncoder(&e.block); secure {
		e.scheme = "https"
	}
	return e
}

func (e *encoder) limitTable(size uint32) {
	e.hpack.SetMaxDynamicTableSizeLimit(size)
	clear(e.known)
}

// encode returns a block that lasts until the next call.
func (e *encoder) encode(r *wire.Request) []byte {
	if block, found := e.known[r]; found {
		return block
	}
	e.block.Reset()
	e.changed = false
	e.add(":method", r.Method)
	e.add(":scheme", e.scheme)
	if i := slices.IndexFunc(r.Header, func(f wire.Field) bool { return strings.EqualFold(f.Name, "host") }); i >= 0 {
		e.add(":authority", string(r.Header[i].Value))
	}
	e.add(":path", string(r.Path))
	for _, f := range r.Header {
		// HTTP/1.1 servers trim a value, and HTTP/2 ones may refuse one that needs it.
		if name, value := strings.ToLower(f.Name), strings.Trim(string(f.Value), " \t"); isAllowed(name, value) {
			e.add(name, value)
		}
	}
	if r.Framing == wire.Sized {
		e.add("content-length", strconv.Itoa(len(r.Body)))
	}
	if e.changed {
		clear(e.known)
	} else if r.Fixed && len(e.known) < maxRemembered && e.block.Len() <= maxRememberedSize {
		e.known[r] = bytes.Clone(e.block.Bytes())
	}
	return e.block.Bytes()
}

// isAllowed leaves out the fields that are about an HTTP/1.1 connection. HTTP/2 forbids them.
func isAllowed(name, value string) bool {
	switch name {
	case "host", "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade":
		return false
	case "te":
		return strings.EqualFold(value, "trailers")
	}
	return true
}

func (e *encoder) add(name, value string) {
	at := e.block.Len()
	_ = e.hpack.WriteField(hpack.HeaderField{Name: name, Value: value}) // a buffer cannot fail
	// 01 begins a field that joins the table, and 001 a change of its size.
	first := e.block.Bytes()[at]
	e.changed = e.changed || first&0xc0 == 0x40 || first&0xe0 == 0x20
}

// header is an answer's header or trailer.
type header struct {
	status wire.Status // 0 if there is none, or the header is malformed
	length int64       // -1 if none is given
	lines  []byte      // as in wire.Answer
	size   int         // on the wire
}

// decoder decompresses the headers of one connection's answers.
//
// Decoding is the largest cost of a small answer. So the server is asked to keep
// no table: a block then means the same each time, and many servers repeat theirs
// until the date changes.
type decoder struct {
	hpack *hpack.Decoder
	// tableless means that the server has said that it keeps no table.
	tableless bool
	known     map[string]*header

	current   header
	open      bool // more fragments of the current block are to come
	malformed bool
}

// noTable begins the first block from a server that has dropped its table.
const noTable = 0x20

func newDecoder() *decoder {
	d := &decoder{known: map[string]*header{}}
	d.hpack = hpack.NewDecoder(firstTableSize, d.add)
	d.hpack.SetMaxStringLength(wire.MaxHeader)
	return d
}

// decode returns the header after its last fragment. It lasts until the next call.
func (d *decoder) decode(fragment []byte, last bool) (*header, error) {
	whole := last && !d.open
	if h := d.known[string(fragment)]; h != nil && whole {
		return h, nil
	}
	if !d.open {
		d.current, d.malformed = header{length: -1, lines: d.current.lines[:0]}, false
		if len(fragment) > 1 && fragment[0] == noTable && fragment[1]&0xe0 != noTable {
			d.tableless = true
			d.hpack.SetAllowedMaxDynamicTableSize(0)
		}
	}
	h := &d.current
	_, err := d.hpack.Write(fragment)
	if h.size += len(fragment); max(h.size, len(h.lines)) > wire.MaxHeader || errors.Is(err, hpack.ErrStringLength) {
		return nil, wire.ErrLargeHeader
	}
	if err != nil || last && d.hpack.Close() != nil {
		return nil, errBadBlock
	}
	if d.open = !last; d.open {
		return nil, nil
	}
	if d.malformed {
		h.status = 0
	}
	if whole && d.tableless && h.size <= maxRememberedSize {
		d.remember(fragment)
	}
	return h, nil
}

func (d *decoder) remember(block []byte) {
	if len(d.known) == maxRemembered {
		clear(d.known)
	}
	kept := d.current
	kept.lines = bytes.Clone(kept.lines)
	d.known[string(block)] = &kept
}

func (d *decoder) add(f hpack.HeaderField) {
	h := &d.current
	switch {
	case f.Name == ":status":
		status, _ := strconv.Atoi(f.Value)
		h.status, d.malformed = wire.Status(status), d.malformed || status < 100 || status > 999
		return
	case f.Name == "content-length":
		if length, err := strconv.ParseUint(f.Value, 10, 63); err == nil {
			h.length = int64(length)
		}
	case strings.Contains(f.Name, "\n") || strings.Contains(f.Value, "\n"):
		d.malformed = true
		return
	}
	if len(h.lines) <= wire.MaxHeader {
		h.lines = wire.AppendField(h.lines, f.Name, f.Value)
	}
}
