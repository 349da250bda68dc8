package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/cmd/resiltop/demo"
	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// alertTime is the promise. A figure may take longer to agree, as a P99 of a
// few hundred calls rests on a handful of them.
const alertTime, settleTime = 5, 40

var everyEdge = []string{"orders", "risk", "credit", "recommendations"}

func TestHealthyFiguresAgreeWithTheServices(t *testing.T) {
	perform(t, demo.Traffic{Browse: 100, Checkout: 50}, func(s *stage) {
		s.within(settleTime, s.rateAgrees(everyEdge...), s.amplificationAgrees(everyEdge...), s.usersFail(0, 0))
		for _, edge := range everyEdge {
			s.within(settleTime, s.p99Agrees(edge))
		}
	})
}

func TestLaxSettingsSpreadASlowDependency(t *testing.T) {
	perform(t, demo.Traffic{Browse: 50, Checkout: 50}, func(s *stage) {
		s.play("cascade")
		s.within(alertTime, s.cause("credit"))
		s.within(settleTime, s.cause("credit"), s.usersFail(0.9, 1), s.rateAgrees(everyEdge...),
			s.alert("bulkhead_saturated", "credit"), s.alert("bulkhead_saturated", "risk"), s.alert("bulkhead_saturated", "orders"))
		if sizing := s.row("credit").Sizing; sizing != nil && sizing.Suggested.Or(0) > 40 {
			s.t.Errorf("a slow dependency earned a bigger pool: %+v", sizing)
		}
	})
}

func TestSoundSettingsContainASlowDependency(t *testing.T) {
	perform(t, demo.Traffic{Browse: 50, Checkout: 50}, func(s *stage) {
		s.play("contained")
		s.within(alertTime, s.alert("silent_open_breaker", "credit"), s.cause("credit"))
		s.within(settleTime, s.usersFail(0, 0), s.rateAgrees(everyEdge...), s.p99Agrees("recommendations"), func() error {
			for _, a := range s.report.Alerts {
				if a.Dependency != "credit" {
					return fmt.Errorf("the fault has reached %v", a.Edge)
				}
			}
			return nil
		})
	})
}

func TestARetryStormShowsAs27Times(t *testing.T) {
	perform(t, demo.Traffic{Browse: 10, Checkout: 12}, func(s *stage) {
		s.play("storm")
		s.within(alertTime, s.alert("retry_amplification", "credit"))
		s.within(settleTime, s.cause("credit"), s.rateAgrees(everyEdge...), s.amplificationAgrees(everyEdge...), func() error {
			sent, _ := s.truth("orders")
			got, _ := s.truth("credit")
			for _, hop := range s.report.Chain {
				if hop.Dependency == "credit" {
					return errors.Join(
						near("requests on credit per checkout", scrape.Known(got.requests/sent.calls), 27, 0.05),
						near("amplification along the chain", hop.Amplification, got.requests/sent.calls, 0.05))
				}
			}
			return errors.New("credit is not in the chain")
		})
	})
}

func TestASilentBreakerFiresWhileEveryUserGets200(t *testing.T) {
	perform(t, demo.Traffic{Browse: 100, Checkout: 10}, func(s *stage) {
		s.play("silent")
		s.within(alertTime, s.alert("silent_open_breaker", "recommendations"))
		// It stays through the half-open probes.
		for range 4 {
			s.within(1, s.alert("silent_open_breaker", "recommendations"), s.cause("recommendations"), s.usersFail(0, 0))
		}
		s.within(settleTime, s.rateAgrees(everyEdge...))
	})
}

func TestTheSuggestedSizeEndsASmallPoolsRejections(t *testing.T) {
	const edge = "recommendations"
	perform(t, demo.Traffic{Browse: 200, Checkout: 1}, func(s *stage) {
		s.play("small-pool")
		s.within(alertTime, s.alert("bulkhead_saturated", edge))
		s.within(settleTime, s.rateAgrees(edge), s.p99Agrees(edge), func() error {
			// 200/s x 110 ms x 1.5
			return near("the suggested size", s.row(edge).Sizing.Suggested, 33, 0.5)
		})
		s.tune(edge, "bulkhead.size", strconv.Itoa(int(s.row(edge).Sizing.Suggested.Or(0))))
		s.within(settleTime, func() error {
			counted, _ := s.truth(edge)
			return errors.Join(
				near("the rate of rejections", s.row(edge).Bulkhead.RejectRate, 0, 0),
				near("requests that arrived", scrape.Known(counted.requests), counted.calls, 0.01))
		})
	})
}

func TestOneSlowInstanceOfThreeIsNamed(t *testing.T) {
	perform(t, demo.Traffic{Browse: 100, Checkout: 5}, func(s *stage) {
		s.play("bad-instance")
		s.within(alertTime, s.cause("recommendations"))
		s.within(settleTime, s.cause("recommendations"), s.usersFail(0, 0), func() error {
			bad := s.Shop.Recommenders[2].MetricsURL()
			if len(s.report.Causes) == 0 || !slices.Equal(s.report.Causes[0].Instances, []string{bad}) || !s.report.Users.Slow {
				return fmt.Errorf("the causes are %+v and users get %+v, want %s named and users slowed", s.report.Causes, s.report.Users, bad)
			}
			return nil
		})
	})
}

func TestATimeoutSetTooLowIsBlamedAndNotItsDependency(t *testing.T) {
	perform(t, demo.Traffic{Browse: 100, Checkout: 5}, func(s *stage) {
		s.play("bad-setting")
		blamed := func() error {
			if c := s.report.Causes; len(c) == 0 || c[0].Kind != "setting" || c[0].Subject != "gateway -> recommendations" || !strings.Contains(c[0].Message, "timeout") {
				return fmt.Errorf("the causes are %+v, want the timeout on recommendations first", c)
			}
			return nil
		}
		s.within(alertTime, blamed)
		// It stays the cause while the breaker opens and probes.
		for range 6 {
			s.within(1, blamed)
		}
	})
}

func TestAnOverloadOutlivesItsTriggerUntilTheLimitIsTurnedOn(t *testing.T) {
	const edge = "recommendations"
	perform(t, demo.Traffic{Browse: 200, Checkout: 1}, func(s *stage) {
		s.play("overload")
		// The window lies after the rush once the gateway's own count of calls is back to its usual.
		stuck := func() error {
			counted, seconds := s.truth(edge)
			row := s.row(edge)
			if counted.calls/seconds > 240 || counted.requests < 1.4*counted.calls || row.ErrorShare.Or(0) < 0.9 {
				return fmt.Errorf("%.0f calls and %.0f requests in %.1f s, and %v fail; want the usual calls, retried and failing", counted.calls, counted.requests, seconds, row.ErrorShare)
			}
			if !slices.ContainsFunc(row.Advice, func(a sizing.Advice) bool { return a.Setting == "bulkhead.adaptive" }) || s.report.Causes[0].Kind != "overloaded" {
				return fmt.Errorf("the advice is %v, and the causes are %+v", row.Advice, s.report.Causes)
			}
			return nil
		}
		s.within(settleTime, stuck, s.cause(edge))

		s.tune(edge, "bulkhead.adaptive", "true")
		s.within(settleTime, func() error {
			if slices.ContainsFunc(s.report.Causes, func(c diagnose.Cause) bool { return c.Kind == "undersized" && c.Dependency == edge }) {
				s.t.Errorf("a lowered limit is taken for a small pool: %+v", s.report.Causes)
			}
			counted, _ := s.truth(edge)
			return errors.Join(
				near("the share of calls that succeed", scrape.Known(1-s.row(edge).ErrorShare.Or(1)), 1, 0.03),
				near("requests that arrived", scrape.Known(counted.requests), counted.calls, 0.05))
		})
	})
}
