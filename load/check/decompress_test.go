package check

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/resiltop/resiltop/load/internal/wire"
)

func pack(coding, text string) string {
	var packed bytes.Buffer
	var w io.WriteCloser
	switch coding {
	case "gzip":
		w = gzip.NewWriter(&packed)
	case "deflate":
		w = zlib.NewWriter(&packed)
	case "br":
		w = brotli.NewWriter(&packed)
	case "zstd":
		w = must(zstd.NewWriter(&packed))
	}
	_, _ = io.WriteString(w, text)
	w.Close()
	return packed.String()
}

func TestCompressedBodiesAreUnpacked(t *testing.T) {
	for _, coding := range []string{"gzip", "deflate", "br", "zstd"} {
		whole := pack(coding, order)
		for _, c := range []struct {
			packed string
			ok     bool
		}{{"junk", false}, {whole, true}, {whole[:len(whole)/2], false}, {whole[:1], false}, {pack(coding, strings.Repeat("0", wire.MaxBody+1)), false}, {whole, true}} {
			a := answer(c.packed, "Content-Encoding", strings.ToUpper(coding))
			if a.Decompress(); (a.Unread == nil) != c.ok || c.ok && string(a.Body) != order {
				t.Errorf("%s of %d bytes gave %.20q and %v", coding, len(c.packed), a.Body, a.Unread)
			}
		}
	}
	a := answer(pack("gzip", pack("br", order)), "Transfer-Encoding", "gzip, chunked", "Content-Encoding", "identity, br")
	if a.Decompress(); string(a.Body) != order {
		t.Errorf("two encodings gave %.20q and %v", a.Body, a.Unread)
	}
	a = answer(order, "Content-Encoding", "lzma")
	if a.Decompress(); a.Unread == nil {
		t.Error("an unknown encoding passed")
	}
}
