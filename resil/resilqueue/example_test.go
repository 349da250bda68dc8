package resilqueue_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilqueue"
)

func Example() {
	dir, err := os.MkdirTemp("", "queue")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	reg := resil.NewRegistry("orders")
	mail, err := reg.Guard("mail", resil.Policy{})
	if err != nil {
		log.Fatal(err)
	}

	sent := make(chan string, 1)
	deliver := func(_ context.Context, m resilqueue.Message) error {
		if m.Queued.IsZero() {
			return errors.New("the mail server is down for the first try")
		}
		sent <- string(m.Body)
		return nil
	}
	ctx, path, receipt := context.Background(), filepath.Join(dir, "mail.db"), []byte("Your receipt")

	queue, err := resilqueue.Open(reg, mail, resilqueue.Config{Path: path}, deliver)
	if err != nil {
		log.Fatal(err)
	}
	defer queue.Close()

	queued, err := queue.Send(ctx, resilqueue.Message{Key: "order-1001", Body: receipt})
	fmt.Println("queued:", queued, err)
	fmt.Println("sent:", <-sent)

	err = queue.Review(func(m resilqueue.Message, cause string) resilqueue.Decision {
		log.Printf("%q: %q", m.Key, cause)
		return resilqueue.Retry // or Keep, or Drop
	})
	fmt.Println("reviewed:", err)
	// Output:
	// queued: true <nil>
	// sent: Your receipt
	// reviewed: <nil>
}
