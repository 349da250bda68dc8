package grpc

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/resiltop/resiltop/load/internal/wire"
)

// Fields of ServerReflectionRequest and ServerReflectionResponse, the same in both
// versions. Their generated code would bring in all of grpc-go.
const (
	askFile     protowire.Number = 3
	askSymbol   protowire.Number = 4
	askServices protowire.Number = 7

	answerFiles    protowire.Number = 4
	answerServices protowire.Number = 6
)

// maxFiles bounds the questions to a server whose imports never end.
const maxFiles = 2000

var errNoReflection = errors.New("the server has no reflection service; give the types with --protoset FILE, and " + howToMakeASet)

// Reflection asks a server for its types.
type Reflection struct {
	// Header goes with each question. It is that of a gRPC request.
	Header []wire.Field
	// Exchange sends a call and waits for it.
	Exchange func(*wire.Call)

	versions []string // that the server may yet have
}

// Types fetches a service with all that it imports, and any further messages
// that the server knows.
func (r *Reflection) Types(service string, messages []string) (*Types, error) {
	r.versions = []string{"v1", "v1alpha"}
	files := fileSet{}
	if err := r.fetch(files, askSymbol, service); err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, noSuch("service", service, r.services())
	}
	for _, name := range messages {
		if err := r.fetch(files, askSymbol, name); err != nil {
			return nil, err
		}
	}
	for asked := map[string]bool{}; len(asked) < maxFiles; {
		missing := slices.DeleteFunc(files.missing(), func(name string) bool { return asked[name] })
		if len(missing) == 0 {
			break
		}
		asked[missing[0]] = true
		if err := r.fetch(files, askFile, missing[0]); err != nil {
			return nil, err
		}
	}
	return files.link()
}

// fetch adds nothing if the server does not know the name.
func (r *Reflection) fetch(files fileSet, question protowire.Number, name string) error {
	answer, err := r.ask(question, name)
	for _, encoded := range fields(answer, answerFiles, 1) {
		f := new(descriptorpb.FileDescriptorProto)
		if err := proto.Unmarshal(encoded, f); err != nil {
			return fmt.Errorf("the server's reflection service sent a damaged file: %w", err)
		}
		files[f.GetName()] = f
	}
	return err
}

func (r *Reflection) services() (names []string) {
	answer, _ := r.ask(askServices, "*") // they only improve a message
	for _, name := range fields(answer, answerServices, 1, 1) {
		names = append(names, string(name))
	}
	return names
}

// ask opens the bidirectional stream for one question.
func (r *Reflection) ask(question protowire.Number, name string) ([]byte, error) {
	message := protowire.AppendString(protowire.AppendTag(nil, question, protowire.BytesType), name)
	body := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	for ; len(r.versions) > 0; r.versions = r.versions[1:] {
		call := &wire.Call{Request: &wire.Request{
			Method: "POST", Path: []byte("/grpc.reflection." + r.versions[0] + ".ServerReflection/ServerReflectionInfo"),
			Header: r.Header, Body: body, Keep: wire.KeepHeader | wire.KeepBody,
		}}
		var reader Reader
		reader.Begin(call)
		r.Exchange(call)
		reader.endStatus(true)
		switch status := call.Outcome.Status; {
		case status == notFound:
			return nil, nil
		case status == ok && call.Answer.Unread != nil:
			return nil, fmt.Errorf("asking the server for its types: %w; give them with --protoset FILE", call.Answer.Unread)
		case status == ok:
			answer, _, err := cutMessage(call.Answer.Body)
			return answer, err
		case status != unimplemented:
			return nil, fmt.Errorf("asking the server for its types: %s", describe(call))
		}
	}
	return nil, errNoReflection
}

func describe(call *wire.Call) string {
	o := &call.Outcome
	if o.Status != 0 {
		message, _ := call.Answer.Get("grpc-message")
		answer := fmt.Sprintf("it answered %s %.200q", o.Status, message)
		if o.Status == unauthenticated || o.Status == permissionDenied {
			answer += "; give it the header that it needs, or give the types with --protoset FILE"
		}
		return answer
	}
	kind := cmp.Or(string(o.Failure), string(o.Obstacle))
	if o.Detail != nil {
		return kind + ": " + o.Detail.Error()
	}
	return "no answer (" + kind + "); check the address, and grpc:// against grpcs://"
}

// fields returns the strings or messages at a path of field numbers.
func fields(message []byte, path ...protowire.Number) (found [][]byte) {
	if len(path) == 0 {
		return [][]byte{message}
	}
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		if number == path[0] && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):size])
			found = append(found, fields(value, path[1:]...)...)
		}
		message = message[size:]
	}
	return found
}
