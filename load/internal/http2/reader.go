package http2

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http2"

	"github.com/resiltop/resiltop/load/internal/socket"
	"github.com/resiltop/resiltop/load/internal/wire"
)

// maxUnwritten bounds the acknowledgements owed to a server that talks and does not read.
const maxUnwritten = 4 << 20

// maxUnusedConns is how many connections may get a GOAWAY before their first request,
// with no answer in between. After that the waiting calls fail, or they would connect again and again.
const maxUnusedConns = 2

// No error quotes the server, which may echo a secret.
var (
	errNotHTTP2    = errors.New("the answer is not HTTP/2; check the port, TLS against none, and that the server speaks HTTP/2")
	errNoSettings  = errors.New("the server closed the connection before it spoke HTTP/2; check the port, and TLS against none")
	errNoStatus    = errors.New("an HTTP/2 answer has no status, or a malformed header")
	errWrongLength = errors.New("an HTTP/2 answer's body is not as long as its Content-Length")
	errPush        = errors.New("the server pushed an answer, though push is off")
	errNotReading  = errors.New("the server sends frames and reads none")
	errRefused     = errors.New("the server refused the stream; it did not process the request")
	errGoAway      = errors.New("the server sent GOAWAY while the request was on its way; it did not process the request")
)

// reader is a connection's goroutine. It holds the sender's lock, except while
// it waits for the server and while it hands calls back.
type reader struct {
	*conn
	frames  *http2.Framer
	decoder *decoder
	// readErr is the socket's error, and closeReason says more, as a GOAWAY does.
	readErr, closeReason error
	handedBack           []*wire.Call
	unacknowledged       uint32
	// endsStream is of the header block that is being read.
	endsStream bool
}

func newReader(c *conn) *reader {
	r := &reader{conn: c, decoder: newDecoder()}
	r.frames = http2.NewFramer(nil, bufio.NewReaderSize(r, frameSize))
	r.frames.SetMaxReadFrameSize(frameSize)
	r.frames.SetReuseFrames()
	return r
}

// Read is called once every frame that has come is dealt with. So the calls that
// those ended are handed back together, and the next ones go out in one write.
func (r *reader) Read(p []byte) (n int, err error) {
	s := r.sender
	r.handedBack = s.unlock(r.handedBack)
	if r.readErr == nil {
		n, r.readErr = r.socket.Read(p)
	}
	now := s.run.Now()
	s.mu.Lock()
	if r.lastRead = now; n > 0 {
		return n, nil
	}
	return 0, r.readErr
}

func (r *reader) serve() {
	s := r.sender
	s.mu.Lock()
	var err error
	for err == nil {
		err = r.readFrame()
	}
	r.fail(r.outcome(err))
	s.conns = slices.DeleteFunc(s.conns, func(c *conn) bool { return c == r.conn })
	s.unlock(nil)
}

// outcome is that of the streams on a connection that ended with this error.
func (r *reader) outcome(err error) wire.Outcome {
	switch {
	case r.readErr != nil:
		o := socket.ReadOutcome(r.readErr)
		if !r.ready {
			r.closeReason = errNoSettings
		}
		o.Detail = cmp.Or(o.Detail, r.closeReason)
		return o
	case !r.ready:
		err = errNotHTTP2
	}
	return wire.Outcome{Failure: wire.Protocol, Detail: err}
}

func (r *reader) readFrame() error {
	frame, err := r.frames.ReadFrame()
	if err != nil {
		return fmt.Errorf("the server broke the rules of HTTP/2: %w", err)
	}
	if !r.ready && frame.Header().Type != http2.FrameSettings {
		return errNotHTTP2
	}
	if r.out.Len() > maxUnwritten {
		return errNotReading
	}
	switch f := frame.(type) {
	case *http2.DataFrame:
		r.onData(f)
	case *http2.HeadersFrame:
		r.endsStream = f.StreamEnded()
		return r.onFragment(f.StreamID, f.HeaderBlockFragment(), f.HeadersEnded())
	case *http2.ContinuationFrame:
		return r.onFragment(f.StreamID, f.HeaderBlockFragment(), f.HeadersEnded())
	case *http2.WindowUpdateFrame:
		if f.StreamID == 0 {
			r.window += int64(f.Increment)
		} else if st := r.streams[f.StreamID]; st != nil {
			st.window += int64(f.Increment)
		}
	case *http2.RSTStreamFrame:
		r.onReset(f)
	case *http2.SettingsFrame:
		return r.onSettings(f)
	case *http2.PingFrame:
		if !f.IsAck() {
			_ = r.framer.WritePing(true, f.Data)
		}
	case *http2.GoAwayFrame:
		r.onGoAway(f)
	case *http2.PushPromiseFrame:
		return errPush
	}
	return nil
}

func (r *reader) onFragment(id uint32, fragment []byte, last bool) error {
	h, err := r.decoder.decode(fragment, last)
	st := r.streams[id]
	if h == nil || st == nil {
		return err
	}
	st.bytes += int64(h.size)
	call := st.call
	switch isTrailer := st.status != 0; {
	case isTrailer && r.endsStream:
	case isTrailer || h.status == 0 || h.status < 200 && r.endsStream:
		r.reject(st, errNoStatus)
		return nil
	case h.status < 200:
		return nil // an interim answer
	case call.Request.Method == http.MethodHead || h.status == http.StatusNoContent || h.status == http.StatusNotModified:
		st.status, st.length = h.status, -1
	default:
		st.status, st.length = h.status, h.length
	}
	if call.Request.Keep&wire.KeepHeader != 0 {
		call.Answer.Header = append(call.Answer.Header, h.lines...)
	}
	if r.endsStream {
		r.complete(st)
	}
	return nil
}

func (r *reader) onData(f *http2.DataFrame) {
	// Padding counts against the windows, and so does data for a stream that has ended.
	r.acknowledge(0, &r.unacknowledged, f.Length, connWindow)
	st := r.streams[f.StreamID]
	if st == nil {
		return
	}
	if st.status == 0 {
		r.reject(st, errNoStatus)
		return
	}
	data := f.Data()
	st.bodyBytes += int64(len(data))
	if call := st.call; call.Body != nil {
		_, _ = call.Body.Write(data)
	} else if call.Request.Keep&wire.KeepBody != 0 {
		_, _ = call.Answer.Write(data)
	}
	if f.StreamEnded() {
		r.complete(st)
	} else {
		r.acknowledge(st.id, &st.unacknowledged, f.Length, streamWindow)
	}
}

// acknowledge opens a window again once a quarter of it is used.
func (r *reader) acknowledge(id uint32, used *uint32, more, window uint32) {
	if *used += more; *used >= window/4 {
		_ = r.framer.WriteWindowUpdate(id, *used)
		*used = 0
	}
}

// complete ends a stream whose answer has ended, and with it an upload that has not.
func (r *reader) complete(st *stream) {
	r.sender.unusedConns = 0
	o := wire.Outcome{Status: st.status, Bytes: st.bytes + st.bodyBytes}
	if st.length >= 0 && st.length != st.bodyBytes {
		o = wire.Outcome{Failure: wire.Protocol, Detail: errWrongLength}
	}
	r.end(st, o, r.answeredAt(st), len(st.body) > 0)
}

func (r *reader) reject(st *stream, why error) {
	r.end(st, wire.Outcome{Failure: wire.Protocol, Detail: why}, r.answeredAt(st), true)
}

// answeredAt is when the frame was read. Another goroutine may have started the
// stream since, and a GOAWAY can end it.
func (r *reader) answeredAt(st *stream) time.Duration { return max(r.lastRead, st.written) }

func (r *reader) onReset(f *http2.RSTStreamFrame) {
	st := r.streams[f.StreamID]
	if st == nil {
		return
	}
	o := wire.Outcome{Failure: wire.StreamReset}
	switch f.ErrCode {
	case http2.ErrCodeRefusedStream:
		o.Failure, o.Detail = wire.RefusedStream, errRefused
	case http2.ErrCodeCancel:
		o.Detail = wire.ErrCancelled
	default:
		o.Detail = fmt.Errorf("the server reset the stream with %s", f.ErrCode)
	}
	r.end(st, o, r.answeredAt(st), false)
}

func (r *reader) onSettings(f *http2.SettingsFrame) error {
	if f.IsAck() {
		return nil
	}
	s := r.sender
	err := f.ForeachSetting(func(setting http2.Setting) error {
		switch value := int64(setting.Val); setting.ID {
		case http2.SettingMaxConcurrentStreams:
			r.maxStreams = int(min(value, int64(s.server.maxStreams)))
		case http2.SettingHeaderTableSize:
			r.encoder.limitTable(setting.Val)
		case http2.SettingInitialWindowSize:
			for _, st := range r.streams {
				st.window += value - r.streamWindow
			}
			r.streamWindow = value
		}
		return setting.Valid()
	})
	// At a limit of none, one call waits here for the server to raise it.
	streams := int64(max(r.maxStreams, 1))
	s.streams.Store(streams)
	s.server.streams.Store(streams)
	r.ready = true
	_ = r.framer.WriteSettingsAck()
	return err
}

func (r *reader) onGoAway(f *http2.GoAwayFrame) {
	s := r.sender
	taken := (int64(f.LastStreamID) + 1) / 2
	refused := wire.Outcome{Failure: wire.RefusedStream, Detail: errGoAway}
	if f.ErrCode != http2.ErrCodeNo {
		r.closeReason = fmt.Errorf("the server ended the connection with GOAWAY and %s", f.ErrCode)
		refused.Detail = r.closeReason
	} else if !r.gotGoAway && len(r.streams) > 0 && taken <= r.started {
		s.server.quota.Store(taken)
	}
	r.gotGoAway = true
	if r.started == 0 && r.conn == s.current {
		if s.unusedConns++; s.unusedConns > maxUnusedConns || f.ErrCode != http2.ErrCodeNo {
			r.fail(refused)
		}
	}
	r.retire()
	for _, st := range r.streams {
		if st.id > f.LastStreamID {
			r.end(st, refused, r.answeredAt(st), false)
		}
	}
}
