package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
)

// rpcServer ends each call with the code that it asks for, and gives a token with each answer.
type rpcServer struct {
	pb.UnimplementedTestServiceServer
	url   string
	calls atomic.Int64
}

const rpcToken = "open-sesame"

func (s *rpcServer) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	s.calls.Add(1)
	_, _ = grpc.SetHeader(ctx, metadata.Pairs("region", "north")), grpc.SetTrailer(ctx, metadata.Pairs("cost", "7"))
	asked := r.GetResponseStatus()
	return &pb.SimpleResponse{Username: asked.GetMessage(), OauthScope: rpcToken}, status.Error(codes.Code(asked.GetCode()), "100% as asked")
}

func startRPC(t testing.TB, options ...grpc.ServerOption) *rpcServer {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s, server := &rpcServer{url: "grpc://" + l.Addr().String() + "/grpc.testing.TestService/UnaryCall"}, grpc.NewServer(options...)
	pb.RegisterTestServiceServer(server, s)
	reflection.Register(server)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	return s
}

func TestHTTP2Flags(t *testing.T) {
	t.Parallel()
	secure, plain := newCounter(nil), newCounter(nil)
	secure.EnableHTTP2, plain.Config.Protocols = true, new(http.Protocols)
	plain.Config.Protocols.SetUnencryptedHTTP2(true)
	secure.StartTLS()
	plain.Start()
	defer secure.Close()
	defer plain.Close()
	for flag, s := range map[string]*counter{"--http2": secure, "--http2-prior-knowledge": plain} {
		p := invoke(t, "run", "--json", "-k", "-n", "20", "--rate", "max", "-c", "2", "--streams", "3", flag, s.URL).expect(t, 0).report(t)
		if got := s.requests(); p.Status["200"] != 20 || len(got) != 20 || got[0].ProtoMajor != 2 {
			t.Errorf("%s: the server got %d; %+v", flag, len(got), p)
		}
	}
	invoke(t, "run", "--streams", "3", plain.URL).expect(t, 2, "no request uses HTTP/2")
	invoke(t, "run", "--http2", "--streams", "0", plain.URL).expect(t, 2, "use 1 or more")
	invoke(t, "run", "--http2", "--http1.1", plain.URL).expect(t, 2, "either")
	invoke(t, "run", "--protoset", writeTemp(t, "empty", ""), startRPC(t).url).expect(t, 2, "not a binary descriptor set")
}

func TestGRPCStatusesWorkInThresholdsAndThroughShards(t *testing.T) {
	t.Parallel()
	s, dir := startRPC(t), t.TempDir()
	csv := writeTemp(t, "codes.csv", "code\n0\n0\n0\n0\n0\n0\n14\n14\n")
	files, done := []string{filepath.Join(dir, "0"), filepath.Join(dir, "1")}, make(chan outcome)
	start := time.Now().Add(2 * time.Second).Format(time.RFC3339Nano)
	for shard, file := range files {
		go func() {
			done <- invoke(t, "run", "--rate", "80", "-z", "500ms", "--shard", fmt.Sprint(shard, "/2"), "--start-at", start, "--out", file, "--csv", csv,
				"--threshold", "errors<30%", "-d", `{"responseStatus": {"code": {{data.code}}}}`, s.url)
		}()
	}
	for _, shard := range []outcome{<-done, <-done} {
		shard.expect(t, 0, "UNAVAILABLE: 5", "UNAVAILABLE: 100% as asked")
	}
	report := func(flags ...string) outcome { return invoke(t, slices.Concat([]string{"report"}, flags, files)...) }
	if p := report("--json").report(t); p.Status["OK"] != 30 || p.Status["UNAVAILABLE"] != 10 || s.calls.Load() != 40 {
		t.Errorf("the server got %d; %+v", s.calls.Load(), p)
	}
	report("--threshold", "status.OK>=75%", "--threshold", "status.Unavailable<=25%", "--threshold", "status.NOT_FOUND=0%").expect(t, 0)
	report("--threshold", "status.UNAVAILABLE<25%").expect(t, 1)
	report("--threshold", "errors<25%").expect(t, 1)
}

func TestChecksSeeAGRPCAnswerWithItsStatusAndMetadata(t *testing.T) {
	t.Parallel()
	s := startRPC(t)
	scenario := func(expect string) string {
		return writeTemp(t, "s.yaml", fmt.Sprintf(`
setup:
  - {url: %[1]s, save: {scope: json.oauthScope}}
requests:
  - name: flow
    steps:
      - {url: %[1]s, json: '{"responseStatus": {"message": "{{saved.scope}}"}}', save: {cost: header.cost}, expect: {%[2]s}}
      - {url: %[1]s, json: '{"responseStatus": {"code": "{{saved.cost}}"}}', expect: {status: PERMISSION_DENIED, headers: {grpc-message: 100%% as asked}}}
`, s.url, expect))
	}
	invoke(t, "run", "-n", "3", scenario(`json: {username: "{{saved.scope}}", hostname: ""}, headers: {region: north}`)).expect(t, 0)
	invoke(t, "run", "-n", "3", scenario(`json: {username: other}`)).expect(t, 1, "json.username")
	invoke(t, "run", "-n", "3", scenario(`status: NOT_FOUND`)).expect(t, 1, "got OK")

	text, _ := os.ReadFile(scenario("status: OK"))
	invoke(t, "run", writeTemp(t, "slip.yaml", strings.Replace(string(text), `"code"`, `"kode"`, 1))).expect(t, 2, "slip.yaml:8", `unknown field "kode"`)
}

func TestReflectionGetsTheLoginsToken(t *testing.T) {
	t.Parallel()
	s := startRPC(t, grpc.StreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		if !slices.Contains(metadata.ValueFromIncomingContext(stream.Context(), "authorization"), "Bearer "+rpcToken) {
			return status.Error(codes.Unauthenticated, "who?")
		}
		return next(srv, stream)
	}))
	login := startCounter(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"token": %q}`, rpcToken) })
	invoke(t, "run", "-n", "3", writeTemp(t, "s.yaml", fmt.Sprintf(`
setup:
  - {url: %s, save: {token: json.token}}
requests:
  - {url: %s, headers: {Authorization: "Bearer {{saved.token}}"}}
`, login.URL, s.url))).expect(t, 0, "OK: 3")
	invoke(t, "run", s.url).expect(t, 2, "UNAUTHENTICATED", "--protoset FILE")
}

func TestCapacityOverGRPC(t *testing.T) {
	t.Parallel()
	s := startRPC(t)
	invoke(t, "capacity", "--from", "20", "--to", "20", "--step", "1s", "-d", `{"responseStatus": {"code": 8}}`, s.url).expect(t, 1, "errors<1%")
	if got := s.calls.Load(); got < 20 {
		t.Errorf("the server got %d", got)
	}
}
