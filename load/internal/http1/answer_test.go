package http1

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/resiltop/resiltop/load/internal/wire"
)

var keepAll = &wire.Request{Keep: wire.KeepHeader | wire.KeepBody}

func TestKeptAnswerHasTheFinalHeaderTheTrailerAndTheBody(t *testing.T) {
	const text = "HTTP/1.1 103 Early Hints\r\nSet-Cookie: early\r\n\r\n" +
		"HTTP/1.1 200 OK\r\nSet-Cookie: a=1\r\nFolded: x\r\n\ty\r\nset-cookie:b=2 \r\nTransfer-Encoding: chunked\r\n\r\n" +
		"2\r\nab\r\n1\r\nc\r\n0\r\nSum: 3\r\n\r\n"
	for _, stream := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		var a wire.Answer
		o, reusable := newAnswerReader(stream).read(keepAll, &a)
		folded, _ := a.Get("folded")
		sum, _ := a.Get("SUM")
		got := fmt.Sprintf("%s %t %s %s %s %s", o.Status, reusable, slices.Collect(a.Values("Set-Cookie")), folded, sum, a.Body)
		if want := "200 true [a=1 b=2] x y 3 abc"; got != want || o.Bytes != int64(len(text)) {
			t.Errorf("got %q in %d bytes, want %q", got, o.Bytes, want)
		}
	}
}

func TestRepeatedHeaderIsKeptWhetherOrNotTheLastWas(t *testing.T) {
	const text = "HTTP/1.1 200 OK\r\nA: b\r\nContent-Length: 2\r\n\r\nok"
	reader := newAnswerReader(strings.NewReader(strings.Repeat(text, 5)))
	for _, r := range []*wire.Request{{}, keepAll, keepAll, {}, keepAll} {
		var a wire.Answer
		reader.await()
		o, _ := reader.read(r, &a)
		if value, _ := a.Get("a"); o.Status != 200 || r == keepAll && string(value)+string(a.Body) != "bok" {
			t.Errorf("got %+v, %q and %q", o, a.Header, a.Body)
		}
	}
}

func TestBodyOverTheLimitIsReadToItsEndAndMarked(t *testing.T) {
	var a wire.Answer
	text := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", wire.MaxBody+1, make([]byte, wire.MaxBody+1))
	o, reusable := newAnswerReader(strings.NewReader(text)).read(keepAll, &a)
	if o.Status != 200 || !reusable || len(a.Body) != wire.MaxBody || !errors.Is(a.Unread, wire.ErrLargeBody) {
		t.Errorf("got %+v, reusable %t, %d bytes, %v", o, reusable, len(a.Body), a.Unread)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add([]byte("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"))
	f.Add([]byte("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;a\r\nok\r\n0\r\nA: b\r\n\r\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var a wire.Answer
		o, reusable := newAnswerReader(bytes.NewReader(text)).read(keepAll, &a)
		if a.Get("a"); (o.Status == 0) == (o.Failure == "") || reusable && o.Status < 200 {
			t.Errorf("got %+v, reusable %t", o, reusable)
		}
	})
}
