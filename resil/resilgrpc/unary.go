// Package resilgrpc puts a guard around a gRPC client, and a server's limits
// around a gRPC server. Together they carry deadlines and priorities down a
// chain of services, and keep retries to one layer of it.
package resilgrpc

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/resiltop/resiltop/resil"
)

// UnaryClient makes every RPC a call of the guard. An RPC can be retried if
// its method has an idempotency_level, its metadata has an idempotency-key, or
// it is declared safe through [With].
//
// Errors work with both the status package and [errors.Is].
func UnaryClient(g *resil.Guard) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		c := &unaryCall{method: method, req: req, reply: reply, cc: cc, invoke: invoke, opts: opts}
		if message, ok := reply.(proto.Message); ok {
			c.replyType = message.ProtoReflect().Type()
		}
		got, err := resil.Do(ctx, g, c.attempt, optionsOf(ctx, method, opts, make([]resil.CallOption, 0, 4))...)
		c.running.Lock()
		c.over = true
		c.running.Unlock()

		if got == nil {
			got = new(answer)
		} else if err == nil && got != &c.first {
			copyReply(reply, got.reply)
		}
		err = withStatus(err)
		got.handOver(opts, err)
		return err
	}
}

// unaryCall is one RPC, over all its attempts.
type unaryCall struct {
	method     string
	req, reply any
	replyType  protoreflect.MessageType // nil for another codec than protobuf
	cc         *grpc.ClientConn
	invoke     grpc.UnaryInvoker
	opts       []grpc.CallOption

	// first writes straight to the caller's reply.
	first      answer
	firstTaken atomic.Bool

	// The request and the reply are the caller's again once the call is over, so
	// no attempt may still be running then. Those that lost have been cancelled.
	running sync.RWMutex
	over    bool
}

func (c *unaryCall) attempt(ctx context.Context) (*answer, error) {
	c.running.RLock()
	defer c.running.RUnlock()
	if c.over {
		return nil, context.Canceled
	}
	a := &c.first
	if c.firstTaken.Swap(true) {
		a = &answer{reply: c.blankReply()}
	} else {
		a.reply = c.reply
	}
	err := c.invoke(withPriority(ctx), c.method, c.req, a.reply, c.cc, a.capture(c.opts)...)
	return a, classify(err, a.trailer, a.peer.Addr != nil)
}

// blankReply makes an empty reply of the caller's type. Those of other codecs
// than protobuf are plain pointers.
func (c *unaryCall) blankReply() any {
	if c.replyType != nil {
		return c.replyType.New().Interface()
	}
	if v := reflect.ValueOf(c.reply); v.Kind() == reflect.Pointer && !v.IsNil() {
		return reflect.New(v.Type().Elem()).Interface()
	}
	return c.reply
}

func copyReply(to, from any) {
	if message, ok := to.(proto.Message); ok {
		proto.Reset(message)
		proto.Merge(message, from.(proto.Message))
	} else if v := reflect.ValueOf(to); v.Kind() == reflect.Pointer && !v.IsNil() {
		v.Elem().Set(reflect.ValueOf(from).Elem())
	}
}

// An answer is all that one attempt writes. Each has its own, as a hedge runs
// beside the first attempt.
type answer struct {
	reply           any
	header, trailer metadata.MD
	peer            peer.Peer
	opts            [4]grpc.CallOption // room for those of most calls
}

// capture points the options through which gRPC writes to the caller at the answer.
func (a *answer) capture(opts []grpc.CallOption) []grpc.CallOption {
	own := append(a.opts[:0], grpc.Trailer(&a.trailer), grpc.Peer(&a.peer))
	for _, opt := range opts {
		switch opt.(type) {
		case grpc.HeaderCallOption:
			own = append(own, grpc.Header(&a.header))
		case grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption:
		default:
			own = append(own, opt)
		}
	}
	return own
}

// handOver serves the options that capture took out.
func (a *answer) handOver(opts []grpc.CallOption, err error) {
	for _, opt := range opts {
		switch opt := opt.(type) {
		case grpc.HeaderCallOption:
			*opt.HeaderAddr = a.header
		case grpc.TrailerCallOption:
			*opt.TrailerAddr = a.trailer
		case grpc.PeerCallOption:
			*opt.PeerAddr = a.peer
		case grpc.OnFinishCallOption:
			opt.OnFinish(err)
		}
	}
}
