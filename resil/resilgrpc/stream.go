package resilgrpc

import (
	"context"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/resiltop/resiltop/resil"
)

// StreamClient makes every stream a call of the guard, which keeps its slot
// until the stream ends. The policy's Timeout limits the opening, and only the
// opening is retried. After that, the stream ends when it has waited for
// Transport.Idle in vain, or when its reader has forgotten it.
func StreamClient(g *resil.Guard) grpc.StreamClientInterceptor {
	return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
		finishers, opts := takeFinishers(opts)
		stream, err := resil.Do(ctx, g, func(ctx context.Context) (*clientStream, error) {
			s := &clientStream{oneReply: !desc.ServerStreams}
			inner, err := open(withPriority(ctx), desc, cc, method, append(slices.Clip(opts), grpc.OnFinish(s.ending.end))...)
			if err != nil {
				return nil, classify(err, nil, false)
			}
			s.ClientStream = inner
			s.lease = resil.Keep(ctx, func() {}) // There is nothing to close: the stream ends with its context.
			s.heard = s.lease.Unheard()
			return s, nil
		}, optionsOf(ctx, method, opts, []resil.CallOption{resil.Stream()})...)
		if err != nil {
			err = withStatus(err)
			finishers.run(err)
			return nil, err
		}
		stream.ending.passTo(finishers)
		return stream, nil
	}
}

type clientStream struct {
	grpc.ClientStream
	lease    *resil.Lease
	heard    func()
	oneReply bool
	ending   ending
}

func (s *clientStream) Header() (header metadata.MD, err error) {
	err = s.lease.Await(func() (err error) {
		header, err = s.ClientStream.Header()
		return err
	})
	return header, withStatus(err)
}

// SendMsg gives io.EOF once the stream is over, and RecvMsg gives the cause.
func (s *clientStream) SendMsg(m any) error {
	var err error
	_ = s.lease.Await(func() error {
		err = s.ClientStream.SendMsg(m)
		return nil
	})
	if err != nil && !atEnd(err) {
		s.lease.End(resil.Ignore(err)) // The message is at fault: too large, say.
	}
	return err
}

func (s *clientStream) RecvMsg(m any) error {
	ended := false
	err := s.lease.Await(func() error {
		err := s.ClientStream.RecvMsg(m)
		if ended = atEnd(err); ended || err == nil {
			return nil
		}
		return classify(err, s.Trailer(), true)
	})
	if ended || err != nil || s.oneReply {
		s.lease.End(err)
	} else {
		s.heard()
	}
	if ended {
		return io.EOF
	}
	return withStatus(err)
}

// atEnd does not unwrap: an error that wraps io.EOF is a stream that broke off.
func atEnd(err error) bool { return err == io.EOF } //nolint:errorlint // As above.
