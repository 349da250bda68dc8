package resilgrpc

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/resiltop/resiltop/resil"
)

const (
	priorityKey    = "x-request-priority"
	idempotencyKey = "idempotency-key"

	// pushbackKey is gRPC's own trailer: the wait before a retry in milliseconds,
	// or a negative number for no retry. Clients in other languages heed it too.
	pushbackKey      = "grpc-retry-pushback-ms"
	deadlineSpentKey = "x-deadline-spent"
	overloadedKey    = "x-overloaded"
)

// serverFault reports whether a code is the like of an HTTP 5xx.
func serverFault(code codes.Code) bool {
	switch code {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Unknown, codes.Internal, codes.DataLoss, codes.Unimplemented:
		return true
	}
	return false
}

// classify tells the guard what the end of an RPC means. It is sent once it has a connection.
func classify(err error, trailer metadata.MD, sent bool) error {
	if err == nil {
		return nil
	}
	code := status.Code(err)
	remote := &resil.RemoteError{
		Err:           err,
		DeadlineSpent: code == codes.DeadlineExceeded || len(trailer[deadlineSpentKey]) > 0,
		Overloaded:    code == codes.Unavailable && len(trailer[overloadedKey]) > 0,
		Throttled:     code == codes.ResourceExhausted,
	}
	pushback := trailer[pushbackKey]
	if len(pushback) > 0 {
		// By gRPC's rule, one that cannot be read also means no retry.
		if ms, err := strconv.ParseUint(pushback[0], 10, 32); err == nil && len(pushback) == 1 {
			remote.RetryAfter = time.Duration(ms) * time.Millisecond
		} else {
			remote.RetriesSpent = true
		}
	}
	switch {
	case code == codes.DeadlineExceeded:
		remote.Err = timeout{err}
		return remote
	case code == codes.Unavailable, remote.Throttled && len(pushback) > 0:
		return remote
	case code == codes.Unimplemented, (serverFault(code) || code == codes.Canceled) && (!sent || unreadable(err, trailer)):
		return resil.Blameless(remote) // The call itself is at fault, or our connection is closed.
	case serverFault(code), code == codes.Canceled,
		remote.Throttled: // With no pushback it may as well be a message that is too large.
		return resil.Permanent(remote)
	}
	return resil.Ignore(err)
}

// unreadable reports whether the request could not be encoded here or understood there.
// gRPC gives INTERNAL for both, and tells them apart only in words.
func unreadable(err error, trailer metadata.MD) bool {
	text := status.Convert(err).Message()
	fromServer := len(trailer["content-type"]) > 0 // The same words from our side are about the reply.
	return strings.HasSuffix(text, "RST_STREAM with error code: PROTOCOL_ERROR") ||
		strings.HasPrefix(text, "grpc: error while marshaling") && !fromServer ||
		fromServer && (strings.HasPrefix(text, "grpc: failed to unmarshal") || strings.HasPrefix(text, "grpc: error unmarshalling request"))
}

// timeout is a status that is also [context.DeadlineExceeded].
type timeout struct{ error }

func (t timeout) Is(target error) bool { return target == context.DeadlineExceeded }
func (t timeout) Unwrap() error        { return t.error }

// withStatus makes an error readable by the status package as well as by
// [errors.Is]. The server's own status comes through untouched, details and all.
func withStatus(err error) error {
	if err == nil {
		return nil
	}
	code, ours := guardCode(err)
	var inner interface{ GRPCStatus() *status.Status }
	switch {
	case errors.As(err, &inner) && (!ours || inner.GRPCStatus().Code() == code):
		return &statusError{err, inner.GRPCStatus()}
	case ours:
		return &statusError{err, status.New(code, err.Error())}
	}
	return err
}

// guardCode gives the code of a call that a guard or its context ended.
func guardCode(err error) (code codes.Code, ok bool) {
	_, refused := errors.AsType[*resil.Error](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, resil.ErrTimeout):
		return codes.DeadlineExceeded, true
	case errors.Is(err, context.Canceled):
		return codes.Canceled, true
	case errors.Is(err, resil.ErrRate):
		return codes.ResourceExhausted, true
	}
	return codes.Unavailable, refused || errors.Is(err, resil.ErrInjected)
}

type statusError struct {
	error
	status *status.Status
}

func (e *statusError) GRPCStatus() *status.Status { return e.status }
func (e *statusError) Unwrap() error              { return e.error }
