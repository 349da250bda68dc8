package resilgrpc

import (
	"context"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/resiltop/resiltop/resil"
)

// UnaryServer runs handlers within the server's limits. Their context gets the
// caller's priority and a deadline short of the caller's. An RPC that arrives
// expired gets DEADLINE_EXCEEDED, one over the rate limit RESOURCE_EXHAUSTED, and
// one over the limit on concurrency UNAVAILABLE. Health checks are over neither.
//
// A handler that stops because its time has run out, and returns no error, gives
// DEADLINE_EXCEEDED, unless it answers after a guarded call's error or fallback.
// A guard's error that a handler returns gets a fitting code. When a dependency
// was beyond help, the trailer tells the caller not to retry.
func UnaryServer(s *resil.Server) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
		err = serve(ctx, s, rpc{method: info.FullMethod}, func(ctx context.Context) (err error) {
			reply, err = handler(ctx, req)
			return err
		})
		if err != nil {
			return nil, err
		}
		return reply, nil
	}
}

// StreamServer is [UnaryServer] for streams, to which Limits.Timeout does not apply.
func StreamServer(s *resil.Server) grpc.StreamServerInterceptor {
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		return serve(stream.Context(), s, rpc{info.FullMethod, true, info.IsServerStream}, func(ctx context.Context) error {
			return handler(service, serverStream{stream, ctx})
		})
	}
}

type serverStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s serverStream) Context() context.Context { return s.ctx }

type rpc struct {
	method              string
	stream, manyReplies bool
}

var errCutShort = status.Error(codes.DeadlineExceeded, "the RPC ran out of time")

func serve(ctx context.Context, s *resil.Server, r rpc, handler func(context.Context) error) error {
	// A refused health check would have an orchestrator restart a server for being busy.
	arrival := resil.Arrival{Stream: r.stream, Exempt: strings.HasPrefix(r.method, "/grpc.health.v1.Health/")}
	if priorities := metadata.ValueFromIncomingContext(ctx, priorityKey); len(priorities) > 0 {
		arrival.Priority = priorities[len(priorities)-1]
	}
	request, refusal := s.Admit(ctx, arrival)
	if refusal != nil {
		return refuse(ctx, refusal)
	}
	failed := true // unless the handler returns
	defer func() { request.End(failed) }()
	err := handler(request.Context())
	if err == nil && request.CutShort() && (r.manyReplies || !request.CallRanOut()) {
		err = errCutShort
	}
	if _, hasStatus := status.FromError(err); !hasStatus {
		err = withStatus(err)
	}
	code := status.Code(err)
	if failed = serverFault(code); !failed && code != codes.OK && code != codes.Canceled {
		request.ClientError()
	}
	if failed || code == codes.ResourceExhausted {
		if request.RetriesSpent() {
			tell(ctx, pushbackKey, "-1")
		}
		if request.DeadlineSpent() {
			tell(ctx, deadlineSpentKey, "1")
		}
	}
	return err
}

func refuse(ctx context.Context, refusal *resil.Refusal) error {
	switch {
	case refusal.Expired:
		tell(ctx, pushbackKey, "-1")
		return status.Error(codes.DeadlineExceeded, "the deadline had passed when the RPC arrived")
	case refusal.Overloaded:
		tell(ctx, pushbackKey, "-1")
		tell(ctx, overloadedKey, "1")
		return status.Error(codes.Unavailable, "the service is overloaded; do not retry")
	}
	tell(ctx, pushbackKey, strconv.FormatInt(refusal.RetryAfter.Milliseconds()+1, 10))
	return status.Error(codes.ResourceExhausted, "over the rate limit; try again after the time in "+pushbackKey)
}

func tell(ctx context.Context, key, value string) {
	_ = grpc.SetTrailer(ctx, metadata.Pairs(key, value)) // It fails only if the caller has gone.
}
