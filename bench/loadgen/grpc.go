package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync/atomic"

	"google.golang.org/grpc"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/reflection"
)

// grpcServer is this program again, on the second core. It prints its address,
// and then its count for each line that it reads.
type grpcServer struct {
	address string
	cmd     *exec.Cmd
	ask     io.WriteCloser
	answers *bufio.Reader
}

func startGRPC() (*grpcServer, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s := &grpcServer{cmd: exec.Command("taskset", "-c", "1", self, "-serve-grpc")}
	// The pipes fail only on a command that has been started.
	answers, _ := s.cmd.StdoutPipe()
	s.ask, _ = s.cmd.StdinPipe()
	s.answers, s.cmd.Stderr = bufio.NewReader(answers), os.Stderr
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	_, err = fmt.Fscanln(s.answers, &s.address)
	return s, err
}

func (s *grpcServer) requests() (n int, err error) {
	fmt.Fprintln(s.ask)
	_, err = fmt.Fscanln(s.answers, &n)
	return n, err
}

func (s *grpcServer) stop() {
	s.ask.Close()
	_ = s.cmd.Wait()
}

type testService struct {
	pb.UnimplementedTestServiceServer
	calls atomic.Int64
}

func (s *testService) UnaryCall(_ context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	s.calls.Add(1)
	return &pb.SimpleResponse{Payload: &pb.Payload{Body: make([]byte, r.GetResponseSize())}}, nil
}

func serveGRPC() error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server, service := grpc.NewServer(), &testService{}
	pb.RegisterTestServiceServer(server, service)
	reflection.Register(server)
	fmt.Println(l.Addr())
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			fmt.Println(service.calls.Load())
		}
		server.Stop()
	}()
	return server.Serve(l)
}
