package load_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/resiltop/resiltop/internal/testprog"
	"github.com/resiltop/resiltop/load"
)

// testService is gRPC's own interoperability service. Each call ends with the
// status that its request asks for.
type testService struct {
	pb.UnimplementedTestServiceServer
	url string // of the service
	// before, if set, comes first in a unary call.
	before func(context.Context, *pb.SimpleRequest)

	mu  sync.Mutex
	got []*pb.SimpleRequest
}

func (s *testService) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	s.mu.Lock()
	s.got = append(s.got, r)
	s.mu.Unlock()
	if s.before != nil {
		s.before(ctx, r)
	}
	_, _ = grpc.SetHeader(ctx, metadata.Pairs("region", "north")), grpc.SetTrailer(ctx, metadata.Pairs("cost", "7"))
	asked := r.GetResponseStatus()
	answer := &pb.SimpleResponse{Username: asked.GetMessage(), Payload: &pb.Payload{Body: make([]byte, r.GetResponseSize())}}
	return answer, status.Error(codes.Code(asked.GetCode()), asked.GetMessage())
}

func (s *testService) StreamingOutputCall(r *pb.StreamingOutputCallRequest, stream grpc.ServerStreamingServer[pb.StreamingOutputCallResponse]) error {
	for _, p := range r.GetResponseParameters() {
		if err := stream.Send(&pb.StreamingOutputCallResponse{Payload: &pb.Payload{Body: make([]byte, p.GetSize())}}); err != nil {
			return err
		}
	}
	return status.Error(codes.Code(r.GetResponseStatus().GetCode()), "")
}

func (s *testService) requests() []*pb.SimpleRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.got)
}

func withReflection(s *grpc.Server) { reflection.RegisterV1(s) }

func withoutReflection(*grpc.Server) {}

func (s *testService) serve(t *testing.T, register func(*grpc.Server), options ...grpc.ServerOption) *testService {
	return s.serveOn(t, listen(t, "127.0.0.1:0"), register, options...)
}

func (s *testService) serveOn(t *testing.T, l net.Listener, register func(*grpc.Server), options ...grpc.ServerOption) *testService {
	server := grpc.NewServer(append(options, grpc.WaitForHandlers(true))...)
	pb.RegisterTestServiceServer(server, s)
	register(server)
	s.url = "grpc://" + l.Addr().String() + "/grpc.testing.TestService/"
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	return s
}

func descriptorSet(files ...protoreflect.FileDescriptor) []byte {
	var set descriptorpb.FileDescriptorSet
	for _, f := range files {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(f))
	}
	encoded, _ := proto.Marshal(&set)
	return encoded
}

var testDescriptors = descriptorSet(pb.File_grpc_testing_test_proto, pb.File_grpc_testing_messages_proto, pb.File_grpc_testing_empty_proto)

func code(name string) load.Status {
	s, err := load.ParseStatus(name)
	if err != nil {
		panic(err)
	}
	return s
}

func TestTypesComeFromEitherReflectionOrADescriptorSet(t *testing.T) {
	t.Parallel()
	https := httptest.NewTLSServer(nil)
	https.Close()
	for name, c := range map[string]struct {
		register    func(*grpc.Server)
		descriptors []byte
		secure      bool
	}{
		"v1": {register: withReflection},
		"v1alpha": {register: func(s *grpc.Server) {
			grpc_reflection_v1alpha.RegisterServerReflectionServer(s, reflection.NewServer(reflection.ServerOptions{Services: s}))
		}},
		"descriptor set": {register: withoutReflection, descriptors: testDescriptors},
		"over TLS":       {register: withReflection, secure: true},
	} {
		var options []grpc.ServerOption
		if c.secure {
			options = append(options, grpc.Creds(credentials.NewServerTLSFromCert(&https.TLS.Certificates[0])))
		}
		s := new(testService).serve(t, c.register, options...)
		if c.secure {
			s.url = strings.Replace(s.url, "grpc:", "grpcs:", 1)
		}
		plan := quickly(5, load.Request{URL: s.url + "UnaryCall", Body: `{"response_size": 3, "fillUsername": true}`})
		plan.Descriptors, plan.TLS = c.descriptors, insecure
		r := run(t, plan)
		wantAll(t, r, r.Status[code("OK")], name)
		if got := s.requests(); len(got) != 5 || got[4].GetResponseSize() != 3 || !got[4].GetFillUsername() || r.Failed() > 0 {
			t.Errorf("%s: the server got %v", name, got)
		}
	}
}

func TestMessageValuesAreEscapedAsJSONAndHeadersAreMetadata(t *testing.T) {
	t.Parallel()
	const value = `a"}, "x": \ é`
	s := &testService{before: func(ctx context.Context, r *pb.SimpleRequest) {
		md, _ := metadata.FromIncomingContext(ctx)
		if got := fmt.Sprint(md["x-n"], md["key-bin"], r.GetResponseStatus().GetMessage()); got != fmt.Sprintf("[%d] [\x00\x01]%s", r.GetResponseSize(), value) {
			t.Errorf("the server got %q", got)
		}
	}}
	plan := quickly(5, load.Request{
		URL: s.serve(t, withReflection).url + "UnaryCall", Body: `{"responseSize": {{seq}}, "responseStatus": {"message": "{{data.v}}"}}`,
		Header: []load.Header{{Name: "Content-Type", Value: "text/xml"}, {Name: "X-N", Value: "{{seq}}"}, {Name: "key-bin", Value: "AAE="}},
	})
	plan.Data = table("v", value)
	r := run(t, plan)
	wantAll(t, r, r.Status[code("OK")], "OK")
}

func TestEveryCodeIsCountedByItsNameAndAllButOKFail(t *testing.T) {
	t.Parallel()
	s := new(testService).serve(t, withReflection)
	plan := quickly(17, load.Request{URL: s.url + "UnaryCall", Body: `{"responseStatus": {"code": {{data.code}}}}`})
	plan.Data = table("code", strings.Fields("0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16")...)
	r := run(t, plan)
	for c := range codes.Code(17) {
		// grpc-go prints a code its own way, and reads the canonical name.
		status := code(c.String())
		var read codes.Code
		if err := read.UnmarshalJSON(fmt.Appendf(nil, "%q", status)); err != nil || read != c || r.Status[status] != 1 {
			t.Errorf("%s is %s, and counted %d times", c, status, r.Status[status])
		}
	}
	if r.Failed() != 16 {
		t.Errorf("%d failed", r.Failed())
	}
}

func TestDeadlineThatTheServerEnforcesHasOneStatus(t *testing.T) {
	t.Parallel()
	s := &testService{before: func(ctx context.Context, _ *pb.SimpleRequest) {
		<-ctx.Done()
		time.Sleep(time.Millisecond) // so that the reset mostly comes first
	}}
	plan := quickly(50, load.Request{
		URL: s.serve(t, withoutReflection).url + "UnaryCall", Body: `{"responseStatus": {"code": 4}}`, Header: []load.Header{{Name: "grpc-timeout", Value: "50m"}},
	})
	plan.Descriptors = testDescriptors
	r := run(t, plan)
	wantAll(t, r, r.Status[code("DEADLINE_EXCEEDED")], "past their deadline")
}

func TestStatusComesWithItsMessageAndNoSecret(t *testing.T) {
	t.Setenv("TOKEN", "s3cret")
	url := new(testService).serve(t, withReflection).url + "UnaryCall"
	r := run(t, quickly(2, load.Request{URL: url, Body: `{"responseStatus": {"code": 3, "message": "é is\n100% {{env.TOKEN}}"}}`}))
	if got := r.Details["INVALID_ARGUMENT"]; got != "é is 100% ***" {
		t.Errorf("got %q", got)
	}
}

func TestServerStreamIsOneRequestThatEndsWithItsStatus(t *testing.T) {
	t.Parallel()
	url := new(testService).serve(t, withReflection).url + "StreamingOutputCall"
	plan := quickly(3,
		load.Request{URL: url},
		load.Request{URL: url, Body: `{"responseParameters": [{"size": 0}, {"size": 20000000}, {"size": 3}]}`},
		load.Request{URL: url, Body: `{"responseParameters": [{"size": 1}], "responseStatus": {"code": 10}}`})
	plan.InOrder = true
	if r := run(t, plan); r.Status[code("OK")] != 2 || r.Status[code("ABORTED")] != 1 || r.Bytes < 20_000_000 {
		t.Errorf("status %v, errors %v, %d bytes", r.Status, r.Details, r.Bytes)
	}
}

func TestAnswersThatAreNotProperGRPC(t *testing.T) {
	t.Parallel()
	const message = "\x00\x00\x00\x00\x02\x12\x00"
	for name, c := range map[string]struct {
		http             int
		body, grpcStatus string
		want             string
	}{
		"proper":          {200, message, "0", "OK"},
		"a proxy's 503":   {503, "<html>", "", "UNAVAILABLE"},
		"a proxy's 404":   {404, "<html>", "", "UNIMPLEMENTED"},
		"a redirect":      {302, "", "", "UNKNOWN"},
		"an unknown code": {200, "", "99", "UNKNOWN"},
		"a web page":      {200, "<html>", "", ""},
		"no message":      {200, "", "0", ""},
		"two messages":    {200, message + message, "0", ""},
		"half a message":  {200, message[:6], "0", ""},
	} {
		url, _ := goServer(t, false, http.HTTP2Config{}, func(w http.ResponseWriter, _ *http.Request) {
			if c.grpcStatus != "" {
				w.Header().Set(http.TrailerPrefix+"Grpc-Status", c.grpcStatus)
			}
			w.WriteHeader(c.http)
			for i := range len(c.body) {
				fmt.Fprint(w, c.body[i:i+1])
				w.(http.Flusher).Flush()
			}
		})
		plan := quickly(2, load.Request{URL: strings.Replace(url, "http", "grpc", 1) + "/grpc.testing.TestService/UnaryCall"})
		plan.Descriptors = testDescriptors
		if r := run(t, plan); c.want == "" {
			wantAll(t, r, r.Errors[load.Protocol], name)
		} else {
			wantAll(t, r, r.Status[code(c.want)], name)
		}
	}
}

func TestBadGRPCRequestIsRefusedBeforeAnyIsSent(t *testing.T) {
	t.Parallel()
	s, plain := new(testService).serve(t, withReflection), new(testService).serve(t, withoutReflection)
	guarded := new(testService).serve(t, withReflection, grpc.StreamInterceptor(func(any, grpc.ServerStream, *grpc.StreamServerInfo, grpc.StreamHandler) error {
		return status.Error(codes.Unauthenticated, "who?")
	}))
	unary := s.url + "UnaryCall"
	for want, c := range map[string]struct {
		request     load.Request
		descriptors []byte
	}{
		"name one method": {request: load.Request{URL: s.url}},
		"use a grpc://":   {request: load.Request{URL: "http://127.0.0.1:1/", HTTP: load.HTTP2, Header: []load.Header{{Name: "Content-Type", Value: "application/grpc+proto"}}}},
		"cannot be a GET": {request: load.Request{URL: unary, Method: "GET"}},
		`no method Unary; there are CacheableUnaryCall, `: {request: load.Request{URL: s.url + "Unary"}},
		`no service grpc.testing.Test; there are grpc.reflection.v1.ServerReflection, grpc.testing.TestService`: {
			request: load.Request{URL: strings.Replace(unary, "TestService", "Test", 1)}},
		"takes a stream":                      {request: load.Request{URL: s.url + "StreamingInputCall"}},
		`unknown field "size"`:                {request: load.Request{URL: unary, Body: `{"size": {{seq}}}`}},
		"a.yaml:4: the message for UnaryCall": {request: load.Request{URL: unary, Body: `size=1`, BodyWhere: "a.yaml:4"}},
		"with the values of data.csv:3":       {request: load.Request{URL: unary, Body: `{"responseSize": {{data.v}}}`}},
		"no reflection service":               {request: load.Request{URL: plain.url + "UnaryCall"}},
		`UNAUTHENTICATED "who?"`:              {request: load.Request{URL: guarded.url + "UnaryCall"}},
		"no answer (refused)":                 {request: load.Request{URL: "grpc://" + testprog.FreeAddress(t) + "/a.B/C"}},
		"not a binary descriptor set":         {load.Request{URL: unary}, []byte(`syntax = "proto3";`)},
		"--include_imports":                   {load.Request{URL: unary}, descriptorSet(pb.File_grpc_testing_test_proto)},
	} {
		plan := quickly(5, c.request)
		plan.Data, plan.Descriptors = table("v", "1", "many"), c.descriptors
		if _, err := load.Run(t.Context(), plan); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if got := s.requests(); len(got) > 0 {
		t.Errorf("the server got %v", got)
	}
}

func TestMessageThatItsValuesSpoilIsAFailedRequest(t *testing.T) {
	t.Parallel()
	s := new(testService).serve(t, withReflection)
	// The code is an int32, which the third request's overflows.
	r := run(t, quickly(4, load.Request{URL: s.url + "UnaryCall", Body: `{"responseStatus": {"code": {{seq}}000000000}}`}))
	if r.Errors[load.BadMessage] != 2 || len(s.requests()) != 2 || !strings.Contains(r.Details[load.BadMessage], "code") {
		t.Errorf("the server got %d; errors %v %v", len(s.requests()), r.Errors, r.Details)
	}
}

func TestRunsThatShareTypesAskForThemOnce(t *testing.T) {
	t.Parallel()
	var asked atomic.Int64
	s := new(testService).serve(t, withReflection, grpc.StreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		asked.Add(1)
		return next(srv, stream)
	}))
	plan := quickly(2, load.Request{URL: s.url + "UnaryCall"}, load.Request{URL: strings.TrimSuffix(s.url, "/") + ".EmptyCall"})
	plan.History = &load.History{}
	run(t, plan)
	if run(t, plan); asked.Load() != 1 {
		t.Errorf("the server was asked %d times", asked.Load())
	}
}

func TestOnePlanMixesProtocols(t *testing.T) {
	t.Parallel()
	old, service := serve(t, answer(okAnswer)), new(testService).serve(t, withReflection)
	frames := serveFrames(t, func(p *peer, stream uint32, _ int64) { p.answer(stream, 204) })
	for _, closed := range []bool{false, true} {
		plan := quickly(30, load.Request{URL: old.url}, load.Request{URL: frames.url, HTTP: load.HTTP2}, load.Request{URL: service.url + "UnaryCall"})
		if plan.InOrder = true; closed {
			plan.ClosedLoop, plan.Count, plan.Stages = true, 30, []load.Stage{{Duration: load.Forever}}
		}
		r := run(t, plan)
		if got := fmt.Sprint(r.Status, r.Setup.Protocols); got != "map[200:10 204:10 OK:10] [HTTP/1.1 HTTP/2 gRPC]" {
			t.Errorf("got %s, errors %v", got, r.Errors)
		}
	}
}
