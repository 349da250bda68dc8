package load_test

import (
	"bytes"
	"io"
	"net"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/resiltop/resiltop/load"
)

// frameServer speaks HTTP/2 frame by frame, to do what real servers seldom will.
type frameServer struct {
	url                           string
	requests, connections, resets atomic.Int64
}

// peer is the server's end of one connection.
type peer struct {
	*http2.Framer
	conn    net.Conn
	number  int64 // from 1
	block   bytes.Buffer
	encoder *hpack.Encoder
}

// serveFrames gives the handler each request's header, with its number from 1.
func serveFrames(t *testing.T, handle func(p *peer, stream uint32, number int64), settings ...http2.Setting) *frameServer {
	l := listen(t, "127.0.0.1:0")
	s := &frameServer{url: "http://" + l.Addr().String()}
	accept(t, l, func(conn net.Conn) {
		p := &peer{Framer: http2.NewFramer(conn, conn), conn: conn, number: s.connections.Add(1)}
		p.encoder = hpack.NewEncoder(&p.block) // which keeps a table, though it is asked not to
		_, _ = io.ReadFull(conn, make([]byte, len(http2.ClientPreface)))
		_ = p.WriteSettings(settings...)
		for {
			switch frame, _ := p.ReadFrame(); f := frame.(type) {
			case nil:
				return
			case *http2.HeadersFrame:
				handle(p, f.StreamID, s.requests.Add(1))
			case *http2.RSTStreamFrame:
				s.resets.Add(1)
			}
		}
	})
	return s
}

// header takes names and values in turn.
func (p *peer) header(stream uint32, ends bool, fields ...string) {
	p.block.Reset()
	for i := 0; i < len(fields); i += 2 {
		_ = p.encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1]})
	}
	part := p.block.Next(10_000)
	_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: part, EndStream: ends, EndHeaders: p.block.Len() == 0})
	for p.block.Len() > 0 {
		part = p.block.Next(10_000)
		_ = p.WriteContinuation(stream, p.block.Len() == 0, part)
	}
}

func (p *peer) answer(stream uint32, status int) {
	p.header(stream, true, ":status", strconv.Itoa(status))
}

func overHTTP2(plan load.Plan) load.Plan {
	plan.HTTP = load.HTTP2
	return plan
}

// atOnce is a plan whose n requests are all due at the same moment.
func atOnce(n int, requests ...load.Request) load.Plan {
	plan := quickly(n, requests...)
	plan.Arrivals, plan.Burst = load.Bursts, n
	return plan
}
