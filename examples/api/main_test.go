package main

import (
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/scenario"
)

// Only the ports and the duration are changed.
func TestTheExampleScenariosRun(t *testing.T) {
	shop := httptest.NewServer(newShop())
	defer shop.Close()
	stock, err := newStockServer()
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = stock.Serve(listener) }()
	defer stock.Stop()

	directory := t.TempDir()
	if err := os.CopyFS(directory, os.DirFS("../scenarios")); err != nil {
		t.Fatal(err)
	}
	ports := strings.NewReplacer(httpAddress, shop.Listener.Addr().String(), grpcAddress, listener.Addr().String())
	for _, name := range []string{"login.yaml", "grpc.yaml"} {
		path := filepath.Join(directory, name)
		text, _ := os.ReadFile(path)
		if err := os.WriteFile(path, []byte(ports.Replace(string(text))), 0o600); err != nil {
			t.Fatal(err)
		}
		s, err := scenario.Read(path)
		if err != nil {
			t.Fatal(err)
		}
		s.Plan.Stages[0].Duration, s.Plan.Seed = time.Second/2, 1
		r, err := load.Run(t.Context(), s.Plan)
		if err != nil {
			t.Fatal(err)
		}
		for _, threshold := range s.Thresholds {
			if err := threshold.Fits(&r.Setup, false); err != nil {
				t.Error(err)
			}
		}
		for i, request := range r.Requests {
			if request.Answered() == 0 || request.Failed() > 0 {
				t.Errorf("%s, %s: %+v", name, r.Setup.Names[i], request)
			}
		}
	}
}
