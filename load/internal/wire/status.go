package wire

import (
	"fmt"
	"strconv"
	"strings"
)

// Status is an HTTP status code, or from GRPC up a gRPC one.
type Status int

// GRPC plus a gRPC code is that code's Status, so it is itself OK.
const GRPC Status = 1000

var grpcNames = [...]string{
	"OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED", "NOT_FOUND", "ALREADY_EXISTS",
	"PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED",
	"INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED",
}

// IsGRPC reports whether the status is one of gRPC's codes.
func (s Status) IsGRPC() bool { return s >= GRPC && int(s-GRPC) < len(grpcNames) }

// Failed reports an HTTP status from 400 up, or a gRPC status other than OK.
func (s Status) Failed() bool { return s >= 400 && s != GRPC }

// String gives the number of an HTTP status, and the name of a gRPC one.
func (s Status) String() string {
	if s.IsGRPC() {
		return grpcNames[s-GRPC]
	}
	return strconv.Itoa(int(s))
}

// ParseStatus reads "404", or a gRPC code as any language spells it: NOT_FOUND,
// NotFound or not_found.
func ParseStatus(text string) (Status, error) {
	if n, err := strconv.Atoi(text); err == nil && n >= 100 && n <= 999 {
		return Status(n), nil
	}
	plain := strings.NewReplacer("_", "", "LL", "L") // Go writes Canceled
	for code, name := range grpcNames {
		if plain.Replace(name) == plain.Replace(strings.ToUpper(text)) {
			return GRPC + Status(code), nil
		}
	}
	return 0, fmt.Errorf("%.40q is not a status; use an HTTP code such as 404, or a gRPC name such as NOT_FOUND", text)
}

// MarshalText implements [encoding.TextMarshaler].
func (s Status) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Status) UnmarshalText(text []byte) (err error) {
	*s, err = ParseStatus(string(text))
	return err
}
