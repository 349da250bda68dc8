package load_test

import (
	"context"
	"testing"
	"time"

	"github.com/resiltop/resiltop/load"
)

func TestAnInterruptionSkipsTheStepsThatAreThinking(t *testing.T) {
	t.Parallel()
	s := serve(t, answer(okAnswer))
	hour := load.Pause{Least: time.Hour, Most: time.Hour}
	plan := quickly(10, load.Request{Name: "f", Steps: []load.Request{{URL: s.url, Think: hour}, {URL: s.url}, {URL: s.url}}})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var answered, told int64
	plan.OnInterval = func(in *load.Interval) {
		if answered += in.Requests[0].Answered(); answered == 10 {
			cancel()
		}
	}
	plan.OnRequest = func(p load.Progress) {
		if p.Name == "f" && !p.Failed {
			told++
		}
	}
	r, err := load.Run(ctx, plan)
	if err != nil {
		t.Fatal(err)
	}
	checkAccounts(t, r)
	flows := r.Flows[0]
	if r.Scheduled != 10 || r.Skipped != 20 || flows.Errors[load.Unfinished] != 10 || flows.Failed() != 0 || !flows.Latency.IsZero() || told != 20 {
		t.Errorf("%d scheduled, %d skipped, %d told; flows: %+v", r.Scheduled, r.Skipped, told, flows)
	}
}
