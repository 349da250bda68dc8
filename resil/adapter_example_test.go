package resil_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// feed is a connection that is read after the guarded function has returned.
type feed struct {
	conn  net.Conn
	lease *resil.Lease
}

func openFeed(ctx context.Context, g *resil.Guard, address string) (*feed, error) {
	return resil.Do(ctx, g, func(ctx context.Context) (*feed, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		// If the call's time runs out, the guard closes the connection, which ends any read.
		return &feed{conn, resil.Keep(ctx, func() { conn.Close() })}, nil
	}, resil.Stream())
}

func (f *feed) Read(p []byte) (n int, err error) {
	err = f.lease.Await(func() (err error) {
		n, err = f.conn.Read(p)
		return err
	})
	if errors.Is(err, io.EOF) {
		f.lease.End(nil)
	} else if err != nil {
		f.lease.End(err)
	}
	return n, err
}

func (f *feed) Close() error {
	f.lease.End(nil)
	return f.conn.Close()
}

func ExampleKeep() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			fmt.Fprint(conn, "tea 4\ncake 7\n")
			conn.Close()
		}
	}()

	ctx, address := context.Background(), listener.Addr().String()
	prices := guardWith(resil.Policy{Timeout: time.Minute, Bulkhead: resil.Bulkhead{Size: 1}})
	f, err := openFeed(ctx, prices, address)
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()
	_, err = openFeed(ctx, prices, address)
	fmt.Println(err)
	for lines := bufio.NewScanner(f); lines.Scan(); {
		fmt.Println(lines.Text())
	}
	// Output:
	// calling risk: the bulkhead is full
	// tea 4
	// cake 7
}

type job struct {
	due      time.Time
	priority string
}

var errTryLater = errors.New("try later")

func serveJob(ctx context.Context, server *resil.Server, j job, handle func(context.Context) error) (err error) {
	request, refusal := server.Admit(ctx, resil.Arrival{Deadline: j.due, Priority: j.priority})
	if refusal != nil {
		return errTryLater
	}
	failed := true // stays so after a panic
	defer func() { request.End(failed) }()
	if err = handle(request.Context()); err == nil && request.CutShort() {
		err = context.DeadlineExceeded // The handler may have stopped halfway.
	}
	failed = err != nil
	return err
}

func ExampleServer_Admit() {
	server, err := resil.NewRegistry("worker").Server(resil.Limits{Timeout: time.Millisecond, Rate: 0.001})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		fmt.Println(serveJob(context.Background(), server, job{}, func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		}))
	}
	// Output:
	// context deadline exceeded
	// try later
}
