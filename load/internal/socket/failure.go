package socket

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/resiltop/resiltop/load/internal/wire"
)

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

func dialOutcome(err error) wire.Outcome {
	switch {
	case errors.Is(err, errProcessFiles), errors.Is(err, errSystemFiles):
		return wire.Outcome{Obstacle: wire.FileLimit}
	case errors.Is(err, errNoPort), errors.Is(err, errPortInUse):
		return wire.Outcome{Obstacle: wire.PortLimit}
	case isTimeout(err):
		return wire.Outcome{Obstacle: wire.ConnectTimeout}
	case errors.Is(err, errRefused):
		return wire.Outcome{Failure: wire.Refused}
	case errors.Is(err, errReset):
		return wire.Outcome{Failure: wire.Reset}
	}
	return wire.Outcome{Failure: wire.Unreachable, Detail: withoutAddresses(err)}
}

func handshakeOutcome(err error) wire.Outcome {
	if isTimeout(err) {
		return wire.Outcome{Obstacle: wire.ConnectTimeout}
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		err = errors.New("the server does not speak TLS; check the port, or use http:// or grpc://")
	} else if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		err = fmt.Errorf("%w; name the authority with --cacert, or skip the check with -k", err)
	}
	return wire.Outcome{Failure: wire.TLS, Detail: withoutAddresses(err)}
}

// ReadOutcome names an error from [Conn.Read].
func ReadOutcome(err error) wire.Outcome {
	opErr, isNet := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, net.ErrClosed):
		return wire.Outcome{Failure: wire.Reset}
	case isNet && opErr.Op != "remote error" && opErr.Op != "local error":
		return wire.Outcome{Failure: wire.Reset}
	}
	// crypto/tls makes the rest. It learns of a refused client certificate only
	// at the first read.
	return wire.Outcome{Failure: wire.TLS, Detail: err}
}

// withoutAddresses keeps out of reports where a URL from the environment led.
func withoutAddresses(err error) error {
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return opErr.Err
	}
	return err
}
