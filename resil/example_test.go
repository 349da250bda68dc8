package resil_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/resiltop/resiltop/resil"
)

func fetchScore(context.Context) (int, error) { return 720, nil }

func guardWith(policy resil.Policy) *resil.Guard {
	g, err := resil.NewRegistry("orders").Guard("risk", policy)
	if err != nil {
		log.Fatal(err)
	}
	return g
}

func Example() {
	ctx, mux := context.Background(), http.NewServeMux()

	reg := resil.NewRegistry("orders")
	risk, err := reg.Guard("risk", resil.Policy{
		Timeout:  time.Second,
		Retry:    resil.Retry{Attempts: 3},
		Breaker:  resil.Breaker{FailureRate: 0.5},
		Bulkhead: resil.Bulkhead{Size: 40},
	})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/metrics", reg.Handler())

	score, err := resil.Do(ctx, risk, fetchScore, resil.Idempotent())
	fmt.Println(score, err)
	// Output: 720 <nil>
}

func ExampleError() {
	ctx := context.Background()
	risk := guardWith(resil.Policy{Timeout: time.Millisecond, Deadline: time.Minute})
	slowScore := func(ctx context.Context) (int, error) {
		<-ctx.Done()
		return 0, ctx.Err()
	}

	_, err := resil.Do(ctx, risk, slowScore)
	if e, ok := errors.AsType[*resil.Error](err); ok && errors.Is(err, resil.ErrTimeout) {
		fmt.Println(e.Dependency, e.Phase) // risk attempt
	}
	// Output: risk attempt
}

func ExampleRetry() {
	policy := resil.Policy{Retry: resil.Retry{Attempts: 3, Backoff: 10 * time.Millisecond}}

	_, err := resil.Do(context.Background(), guardWith(policy), func(context.Context) (int, error) {
		fmt.Println("trying")
		return 0, errors.New("connection reset")
	}, resil.Idempotent())
	fmt.Println(err)
	// Output:
	// trying
	// trying
	// trying
	// connection reset
}

func ExampleIgnore() {
	errDeclined, errBadKey := errors.New("card declined"), errors.New("bad API key")
	charge := func(context.Context) (string, error) { return "", errDeclined }

	classified := func(ctx context.Context) (string, error) {
		receipt, err := charge(ctx)
		switch {
		case errors.Is(err, errDeclined):
			err = resil.Ignore(err)
		case errors.Is(err, errBadKey):
			err = resil.Permanent(err)
		}
		return receipt, err
	}
	_, err := resil.DoOr(context.Background(), guardWith(resil.Policy{}), classified, resil.Default("queued"))
	fmt.Println(err)
	// Output: card declined
}

func ExampleDoOrAsk() {
	ctx, payments, charges := context.Background(), guardWith(resil.Policy{}), 0
	charge := func(context.Context) (string, error) {
		charges++
		return "", errors.New("the answer was lost")
	}
	findCharge := func(context.Context) (receipt string, happened bool, err error) { return "receipt 1", charges > 0, nil }

	receipt, err := resil.DoOrAsk(ctx, payments, charge, findCharge)
	if errors.Is(err, resil.ErrUnknown) {
		log.Print("the charge may have gone through: ", err)
	}
	fmt.Println(receipt, charges)
	// Output: receipt 1 1
}

func ExampleHedge() {
	fixed := resil.Policy{Hedge: resil.Hedge{Delay: 80 * time.Millisecond}}
	atP95 := resil.Policy{Hedge: resil.Hedge{Budget: 0.1}}

	fmt.Println(guardWith(fixed).Policy().Hedge, guardWith(atP95).Policy().Hedge)
	// Output: {80ms 0.1} {0s 0.1}
}

func ExampleGuard_OnStateChange() {
	policy := resil.Policy{Breaker: resil.Breaker{WindowTime: time.Minute, Consecutive: 5, SlowCall: time.Second}}
	risk := guardWith(policy)

	risk.OnStateChange(func(from, to resil.BreakerState) { fmt.Println("risk:", from, "->", to) })
	var err error
	for range 6 {
		_, err = resil.Do(context.Background(), risk, func(context.Context) (int, error) { return 0, errors.New("down") })
	}
	fmt.Println(err)
	// Output:
	// risk: closed -> open
	// calling risk: the breaker is open
}

func ExamplePartition() {
	ctx, tenant := context.Background(), "acme"

	policy := resil.Policy{Bulkhead: resil.Bulkhead{Size: 40, Queue: 20, Wait: 100 * time.Millisecond}}
	risk := guardWith(policy)

	ctx = resil.WithPriority(ctx, resil.PriorityLow)
	score, err := resil.Do(ctx, risk, fetchScore, resil.Partition(tenant))
	fmt.Println(score, err)
	// Output: 720 <nil>
}

func ExampleRateLimit() {
	policy := resil.Policy{RateLimit: resil.RateLimit{Rate: 50, Burst: 10, Wait: 200 * time.Millisecond}}

	fmt.Println(resil.Do(context.Background(), guardWith(policy), fetchScore))
	// Output: 720 <nil>
}

func ExampleDoOr() {
	ctx, risk := context.Background(), guardWith(resil.Policy{Degrade: true})

	ctx = resil.WatchDegraded(ctx)
	score, err := resil.DoOr(ctx, risk, fetchScore, resil.Default(500))
	showInstantCredit := len(resil.Degraded(ctx)) == 0
	fmt.Println(score, err, showInstantCredit)
	// Output: 500 <nil> false
}

func ExampleGuard_Classify() {
	errDeclined, payments := errors.New("card declined"), guardWith(resil.Policy{Breaker: resil.Breaker{Consecutive: 1}})

	payments.Classify(func(err error) error {
		if errors.Is(err, errDeclined) {
			return resil.Ignore(err)
		}
		return err
	})

	_, err := resil.DoOr(context.Background(), payments, func(context.Context) (int, error) { return 0, errDeclined }, resil.Default(1))
	fmt.Println(err, payments.State())
	// Output: card declined closed
}

func ExampleBulkhead_adaptive() {
	policy := resil.Policy{Bulkhead: resil.Bulkhead{Size: 40, Adaptive: true}}

	reg := resil.NewRegistry("orders")
	server, err := reg.Server(resil.Limits{Concurrency: 500})
	fmt.Println(policy, server != nil, err)
	// Output: bulkhead.size=40 bulkhead.adaptive=true true <nil>
}

func ExampleAllowFaults() {
	reg, token := resil.NewRegistry("orders"), "long and random"
	admin, err := reg.AdminHandler(token, resil.AllowFaults())
	if err != nil {
		log.Fatal(err)
	}
	http.NewServeMux().Handle("/resil/", admin)
}

func ExampleWithLog() {
	logger := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	reg := resil.NewRegistry("orders", resil.WithLog(logger))
	fmt.Println(reg.Caller())
	// Output: orders
}

func ExampleWithHook() {
	reg := resil.NewRegistry("orders", resil.WithHook(func(_ context.Context, e resil.Event) {
		fmt.Println(e.Kind, e.Dependency, e.Outcome)
	}))
	risk, _ := reg.Guard("risk", resil.Policy{Degrade: true})
	_, _ = resil.DoOr(context.Background(), risk, fetchScore, resil.Default(500))
	// Output:
	// refusal risk degraded
	// fallback risk success
}
