package socket

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/resiltop/resiltop/load/internal/wire"
)

// Tests count on this order all the time, as when a handler uses a variable that was
// set after its server had started. Only the race detector can fail this test.
func TestTheRaceDetectorSeesThatAWriteComesBeforeItsRead(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	turns, accepted := 0, make(chan struct{})
	go func() {
		server, err := listener.Accept()
		close(accepted)
		if err != nil {
			return
		}
		defer server.Close()
		one := make([]byte, 1)
		_, _ = server.Read(one)
		turns++
		_, _ = server.Write(one)
	}()
	conn, outcome := NewOrigin(listener.Addr().String(), nil).Connect(&wire.Run{Start: time.Now(), Alive: t.Context()}, time.Minute)
	if conn == nil {
		t.Fatalf("%+v", outcome)
	}
	defer conn.Close()
	<-accepted

	turns++
	_, _ = conn.Write([]byte{1})
	if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil || turns != 2 {
		t.Errorf("%d turns, and error %v", turns, err)
	}
}
