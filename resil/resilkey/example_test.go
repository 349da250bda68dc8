package resilkey_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilkey"
)

func Example() {
	reg := resil.NewRegistry("orders")
	keys, err := resilkey.New(reg, resilkey.Config{
		Store: resilkey.NewMemory(0),
		User:  func(r *http.Request) string { return r.Header.Get("X-Account") }, // set by your authentication
	})
	if err != nil {
		log.Fatal(err)
	}
	defer keys.Close()

	charges, riskErr := 0, errors.New("risk is down for the first try")
	checkRisk := func(context.Context) (err error) {
		err, riskErr = riskErr, nil
		return err
	}
	checkout := keys.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := checkRisk(r.Context()); err != nil { // nothing is charged yet
			resilkey.Release(r.Context())
			http.Error(w, "try again", http.StatusServiceUnavailable)
			return
		}
		charges++
		fmt.Fprintf(w, "charge %d", charges)
	}))

	const orderID = "order-1001"
	for range 3 {
		req := httptest.NewRequest(http.MethodPost, "/checkout", strings.NewReader(`{"cart": 7}`))
		req.Header.Set("X-Account", "42")
		req.Header.Set("Idempotency-Key", orderID)
		w := httptest.NewRecorder()
		checkout.ServeHTTP(w, req)
		fmt.Println(w.Code, strings.TrimSpace(w.Body.String()))
	}
	// Output:
	// 503 try again
	// 200 charge 1
	// 200 charge 1
}
