package check

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/resiltop/resiltop/load/internal/wire"
)

// zstdWindow is the most that RFC 9659 lets an HTTP server ask for.
const zstdWindow = 8 << 20

var errUnknownCoding = errors.New("the body's encoding is none of gzip, deflate, br and zstd")

// decoder keeps its readers, which are costly to make, for the next answer.
type decoder struct {
	packed []byte
	source bytes.Reader
	chunk  [8 << 10]byte

	gzip   gzip.Reader
	zlib   io.ReadCloser
	brotli brotli.Reader
	zstd   *zstd.Decoder
}

var decoders = sync.Pool{New: func() any { return new(decoder) }}

// Decompress undoes the body's encodings, the last one first. If it cannot, it
// says why in Unread.
func (a *Answer) Decompress() {
	// Most answers have no encoding. Both names end in "g:", and one search for that is quicker than a look at each field.
	if !bytes.Contains(a.Header, []byte("g:")) && !bytes.Contains(a.Header, []byte("G:")) {
		return
	}
	var room [4]string
	codings := room[:0]
	for _, name := range [...]string{"Content-Encoding", "Transfer-Encoding"} {
		for value := range a.Values(name) {
			for coding := range strings.SplitSeq(view(value), ",") {
				if coding = strings.ToLower(strings.TrimSpace(coding)); coding != "" && coding != "identity" && coding != "chunked" {
					codings = append(codings, coding)
				}
			}
		}
	}
	for _, coding := range slices.Backward(codings) {
		if a.Unread != nil || len(a.Body) == 0 {
			a.Body = a.Body[:0] // part of a packed body is of no use
			return
		}
		d := decoders.Get().(*decoder)
		d.decode(coding, a.Answer)
		decoders.Put(d)
	}
}

func (d *decoder) decode(coding string, a *wire.Answer) {
	d.packed, a.Body = append(d.packed[:0], a.Body...), a.Body[:0]
	d.source.Reset(d.packed)
	r, err := d.open(coding)
	// Write stops taking at the limit, however far the body would unpack.
	for err == nil && a.Unread == nil {
		var n int
		n, err = r.Read(d.chunk[:])
		_, _ = a.Write(d.chunk[:n])
	}
	if errors.Is(err, errUnknownCoding) {
		a.Unread = err
	} else if err != nil && !errors.Is(err, io.EOF) {
		a.Unread = fmt.Errorf("the body is not valid %s: %w", coding, err)
	}
}

func (d *decoder) open(coding string) (_ io.Reader, err error) {
	switch coding {
	case "gzip", "x-gzip":
		return &d.gzip, d.gzip.Reset(&d.source)
	case "deflate":
		if d.zlib != nil {
			return d.zlib, d.zlib.(zlib.Resetter).Reset(&d.source, nil)
		}
		d.zlib, err = zlib.NewReader(&d.source)
		return d.zlib, err
	case "br":
		return &d.brotli, d.brotli.Reset(&d.source)
	case "zstd":
		if d.zstd != nil {
			return d.zstd, d.zstd.Reset(&d.source)
		}
		// With a concurrency of 1 it starts no goroutine, and needs no Close.
		d.zstd, err = zstd.NewReader(&d.source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
		return d.zstd, err
	}
	return nil, errUnknownCoding
}
