package resilgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
	"github.com/resiltop/resiltop/resil/resilgrpc"
)

const timeout = 1500 * time.Millisecond

// A script is what both ends do in one RPC. Its pauses are multiples of 200 ms,
// so that nothing ends in the 50 ms that the server keeps back.
type script struct {
	Unary, ManyRequests, ManyReplies bool
	Sends, Replies                   []time.Duration // the pause before each message
	CancelAt                         time.Duration
	AnswersEarly                     bool
	StopsWhenTold                    bool // the handler returns nil when its context ends
	Code                             codes.Code
}

func drawScript(r *rand.Rand) script {
	oneIn := func(n int) bool { return r.IntN(n) == 0 }
	pauses := func(many bool) (all []time.Duration) {
		for len(all) == 0 || many && !oneIn(3) {
			all = append(all, []time.Duration{0, 0, 200, 400, 1000, 1600}[r.IntN(6)]*time.Millisecond)
		}
		return all
	}
	s := script{Unary: oneIn(3), AnswersEarly: oneIn(5), StopsWhenTold: !oneIn(3)}
	s.ManyRequests, s.ManyReplies = !s.Unary && oneIn(2), !s.Unary && oneIn(2)
	s.Sends, s.Replies = pauses(s.ManyRequests), pauses(s.ManyReplies)
	if oneIn(5) {
		s.Code = codes.Code(1 + r.IntN(16))
	}
	if oneIn(6) {
		s.CancelAt = time.Duration(100+400*r.IntN(3)) * time.Millisecond
	}
	return s
}

// answer sends the replies, each of which tells what the server has got.
func (s script) answer(ctx context.Context, requests int, send func(*pb.SimpleResponse)) error {
	_ = grpc.SetHeader(ctx, metadata.Pairs("asked", fmt.Sprint(metadata.ValueFromIncomingContext(ctx, "user"))))
	var told <-chan struct{}
	if s.StopsWhenTold {
		told = ctx.Done()
	}
	for i, pause := range s.Replies {
		select {
		case <-time.After(pause):
			send(&pb.SimpleResponse{Username: fmt.Sprint(i, " after ", requests)})
		case <-told:
			if !s.ManyReplies {
				send(&pb.SimpleResponse{})
			}
			return nil
		}
	}
	_ = grpc.SetTrailer(ctx, metadata.Pairs("end", "reached"))
	return status.Error(s.Code, "as scripted")
}

func (s script) service() *grpc.ServiceDesc {
	desc := &grpc.ServiceDesc{ServiceName: "test.Play"}
	if s.Unary {
		desc.Methods = []grpc.MethodDesc{{MethodName: "It", Handler: func(_ any, ctx context.Context, _ func(any) error, around grpc.UnaryServerInterceptor) (any, error) {
			handle := func(ctx context.Context, _ any) (reply any, err error) {
				err = s.answer(ctx, 1, func(r *pb.SimpleResponse) { reply = r })
				return reply, err
			}
			if around == nil {
				return handle(ctx, nil)
			}
			return around(ctx, nil, &grpc.UnaryServerInfo{}, handle)
		}}}
		return desc
	}
	desc.Streams = []grpc.StreamDesc{{StreamName: "It", ClientStreams: true, ServerStreams: s.ManyReplies, Handler: func(_ any, stream grpc.ServerStream) error {
		requests := 0
		for !s.AnswersEarly && stream.RecvMsg(new(pb.SimpleRequest)) == nil {
			requests++
		}
		return s.answer(stream.Context(), requests, func(r *pb.SimpleResponse) { _ = stream.SendMsg(r) })
	}}}
	return desc
}

func (s script) call(ctx context.Context, conn *grpc.ClientConn, opts ...grpc.CallOption) (replies []string, _ error) {
	reply := new(pb.SimpleResponse)
	if s.Unary {
		err := conn.Invoke(ctx, "/test.Play/It", new(pb.SimpleRequest), reply, opts...)
		return []string{reply.Username}, err
	}
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: s.ManyReplies}, "/test.Play/It", opts...)
	if err != nil {
		return nil, err
	}
	for _, pause := range s.Sends {
		time.Sleep(pause)
		_ = stream.SendMsg(new(pb.SimpleRequest))
	}
	_ = stream.CloseSend()
	for err = stream.RecvMsg(reply); err == nil; err = stream.RecvMsg(reply) {
		if replies = append(replies, reply.Username); !s.ManyReplies {
			break
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return replies, err
}

// play returns all that the caller got.
func (s script) play(t *testing.T, guarded bool) (got string, err error) {
	synctest.Test(t, func(t *testing.T) {
		rig, network := guardtest.New(t, resil.Policy{}), bufconn.Listen(1<<16)
		var serving []grpc.ServerOption
		dialling := []grpc.DialOption{
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return network.DialContext(ctx) }),
		}
		if guarded {
			limits, _ := rig.Registry.Server(resil.Limits{})
			serving = append(serving, grpc.UnaryInterceptor(resilgrpc.UnaryServer(limits)), grpc.StreamInterceptor(resilgrpc.StreamServer(limits)))
			dialling = append(dialling, grpc.WithUnaryInterceptor(resilgrpc.UnaryClient(rig.Guard)), grpc.WithStreamInterceptor(resilgrpc.StreamClient(rig.Guard)))
		}
		server := grpc.NewServer(serving...)
		server.RegisterService(s.service(), nil)
		go func() { _ = server.Serve(network) }()
		defer server.Stop()
		conn, _ := grpc.NewClient("passthrough:///memory", dialling...)
		defer conn.Close()

		ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(t.Context(), "user", "ada"))
		defer cancel()
		if guarded {
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		} else {
			time.AfterFunc(timeout, cancel) // A deadline would end at both ends in the same instant, on this clock.
		}
		if s.CancelAt > 0 {
			time.AfterFunc(s.CancelAt, cancel)
		}
		var header, trailer metadata.MD
		var finished atomic.Int32
		var replies []string
		replies, err = s.call(ctx, conn, grpc.Header(&header), grpc.Trailer(&trailer), grpc.OnFinish(func(error) { finished.Add(1) }))
		time.Sleep(time.Minute)
		if end := rig.Read(); finished.Load() != 1 || end["in_flight"]+end["requests_in_flight"] != 0 {
			t.Errorf("%+v finished %d times, and the metrics are %v", s, finished.Load(), end)
		}
		got = fmt.Sprint(replies, header, trailer)
	})
	return got, err
}

func TestDefaultsGiveWhatPlainGRPCGives(t *testing.T) {
	succeeded, failed := 0, 0
	for seed := range uint64(400) {
		s := drawScript(rand.New(rand.NewPCG(seed, 0)))
		plain, plainErr := s.play(t, false)
		ours, err := s.play(t, true)
		if plainErr == nil {
			succeeded++
		} else {
			failed++
		}
		// A plain caller that is still sending at its timeout can read afterwards what had arrived.
		var sending time.Duration
		for _, pause := range s.Sends {
			sending += pause
		}
		if sending > timeout && !s.Unary && s.AnswersEarly {
			continue
		}
		scripted := status.Convert(plainErr).Message() == "as scripted"
		if (err == nil) != (plainErr == nil) || err == nil && ours != plain || scripted && status.Code(err) != s.Code {
			t.Errorf("seed %d: %+v\nplain: %s, %v\nours:  %s, %v", seed, s, plain, plainErr, ours, err)
		}
	}
	if min(succeeded, failed) < 80 {
		t.Errorf("%d plain calls succeeded and %d failed, which tests too little of one kind", succeeded, failed)
	}
}
