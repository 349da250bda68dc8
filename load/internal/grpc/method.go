// Package grpc is what gRPC adds to HTTP/2: messages, their types, and a status
// in the trailer.
package grpc

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/resiltop/resiltop/load/internal/wire"
)

// prefixSize is of the flag and the length in front of each message.
const prefixSize = 5

// No error quotes the answer, which may echo a secret.
var errUnreadable = errors.New("a message does not fit the method's answer type, or holds an Any of an unknown type")

// Method turns JSON into one method's requests, and its answers into JSON.
type Method struct {
	in, out protoreflect.MessageDescriptor
	streams bool
	types   *dynamicpb.Types
}

// Encode appends the body of a request. No text is the empty message.
func (m *Method) Encode(to, text []byte) ([]byte, error) {
	message := dynamicpb.NewMessage(m.in)
	if len(bytes.TrimSpace(text)) > 0 {
		if err := (protojson.UnmarshalOptions{Resolver: m.types}).Unmarshal(text, message); err != nil {
			return to, fmt.Errorf("it is not the JSON of a %s: %w", m.in.FullName(), err)
		}
	}
	start := len(to)
	to, err := proto.MarshalOptions{}.MarshalAppend(append(to, make([]byte, prefixSize)...), message)
	binary.BigEndian.PutUint32(to[start+1:], uint32(len(to)-start-prefixSize))
	return to, err
}

// IsUnknownField reports whether Encode failed on a field's name, and not on a value.
func IsUnknownField(err error) bool {
	return err != nil && strings.Contains(err.Error(), "unknown field")
}

// appendJSON gives a stream's messages as an array.
func (m *Method) appendJSON(to, body []byte) ([]byte, error) {
	if m.streams {
		to = append(to, '[')
	}
	for first := true; len(body) > 0; first = false {
		if !first {
			to = append(to, ',')
		}
		encoded, rest, err := cutMessage(body)
		if err != nil {
			return to, err
		}
		message := dynamicpb.NewMessage(m.out)
		if (proto.UnmarshalOptions{Resolver: m.types}).Unmarshal(encoded, message) != nil {
			return to, errUnreadable
		}
		if to, err = (protojson.MarshalOptions{Resolver: m.types, EmitUnpopulated: true}).MarshalAppend(to, message); err != nil {
			return to, errUnreadable
		}
		if body = rest; len(to) > maxJSON {
			return to, wire.ErrLargeBody
		}
	}
	if m.streams {
		to = append(to, ']')
	}
	return to, nil
}

// maxJSON bounds what an answer may grow to, by its names and by decompression.
const maxJSON = 8 * wire.MaxBody

func cutMessage(body []byte) (message, rest []byte, err error) {
	if len(body) < prefixSize || int64(binary.BigEndian.Uint32(body[1:])) > int64(len(body)-prefixSize) {
		return nil, nil, errCutMessage
	}
	end := prefixSize + int(binary.BigEndian.Uint32(body[1:]))
	if message, rest = body[prefixSize:end], body[end:]; body[0] == 0 {
		return message, rest, nil
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(message))
	if err != nil {
		return nil, nil, errors.New("a message is compressed, and not with gzip")
	}
	if message, err = io.ReadAll(io.LimitReader(unzipped, wire.MaxBody+1)); len(message) > wire.MaxBody {
		err = wire.ErrLargeBody
	}
	return message, rest, err
}
