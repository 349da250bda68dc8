package proof

import (
	"bytes"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/sizing"
)

func TestTheVerdictSaysNoMoreThanTheTrialsShow(t *testing.T) {
	trial := func(size int, rejected, calls int64) Trial {
		return Trial{Size: size, Rejected: rejected, Calls: calls}
	}
	good := []Trial{trial(106, 0, 15000), trial(41, 14, 15000), trial(25, 2100, 15000)}
	for name, c := range map[string]struct {
		result Result
		want   Verdict
	}{
		"within the bound":     {Result{Trials: good}, Held},
		"just over it":         {Result{Trials: []Trial{trial(41, 35, 15000)}}, Unproven},
		"well over it":         {Result{Trials: []Trial{trial(41, 150, 15000)}}, Failed},
		"a larger size failed": {Result{Trials: []Trial{trial(106, 150, 15000), trial(41, 0, 15000)}}, Failed},
		"too few calls":        {Result{Trials: []Trial{trial(41, 0, 300)}}, Unproven},
		"only smaller sizes":   {Result{Trials: good[2:]}, Unproven},
		"only larger sizes":    {Result{Trials: good[:1]}, Held},
		"spoiled":              {Result{Trials: []Trial{{Size: 41, Calls: 15000, Spoiled: "it restarted"}}}, Unproven},
		"load not delivered":   {Result{Trials: good, Undelivered: "no ports"}, Unproven},
		"interrupted":          {Result{Trials: good, Interrupted: true}, Unproven},
	} {
		c.result.Sizing = &sizing.Sizes{Minimum: scrape.Known(41)}
		if c.result.judge(); c.result.Verdict != c.want {
			t.Errorf("%s: %s (%s), want %s", name, c.result.Verdict, c.result.Message, c.want)
		}
	}
}

func TestAPercentileAmongTimeoutsIsShownAsALowerBound(t *testing.T) {
	r := Result{Trials: []Trial{{Size: 4, LatencyP50: scrape.Known(1), LatencyP99: scrape.Known(5), P99AtLeast: true}}}
	var out bytes.Buffer
	if r.writeTable(&out); !strings.Contains(out.String(), " 1 s  >5 s") {
		t.Error(out.String())
	}
}
