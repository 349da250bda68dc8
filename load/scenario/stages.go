package scenario

import (
	"cmp"
	"time"

	"github.com/resiltop/resiltop/load"
)

// DefaultDuration is how long a rate is held, unless something says.
const DefaultDuration = 30 * time.Second

// stage has one of Hold, Ramp and Spike, whose value is its duration.
type stage struct {
	Hold  scalar `yaml:"hold"`
	Ramp  scalar `yaml:"ramp"`
	Spike scalar `yaml:"spike"`
	Rate  scalar `yaml:"rate"`
	From  scalar `yaml:"from"`
}

func (r *reader) stages(doc *document, plan *load.Plan) {
	short := allGiven(doc.Rate, doc.Duration)
	length := cmp.Or(r.duration("duration", doc.Duration), DefaultDuration)
	switch {
	case len(short) > 0 && len(doc.Stages) > 0:
		r.fail(short[0], "give either rate and duration, or stages")
	case len(short) == 1 && !doc.Rate.given():
		r.fail(short[0], "duration needs a rate")
	case doc.Rate.text == "max":
		plan.ClosedLoop = true
		plan.Stages = []load.Stage{{Duration: length}}
	case doc.Rate.given():
		plan.Stages = []load.Stage{load.Hold(r.number("rate", doc.Rate), length)}
	}
	var rate float64
	for i := range doc.Stages {
		in := &doc.Stages[i]
		out := r.stage(i, in, rate)
		plan.Stages = append(plan.Stages, out)
		if !in.Spike.given() {
			rate = out.To
		}
	}
}

// stage goes on from the rate that the one before left.
func (r *reader) stage(index int, in *stage, rate float64) load.Stage {
	kinds := allGiven(in.Hold, in.Ramp, in.Spike)
	if len(kinds) != 1 {
		r.fail(firstGiven(in.Hold, in.Ramp, in.Spike, in.Rate, in.From), "stage %d needs exactly one of hold, ramp and spike, as in {hold: 30s, rate: 100}", index+1)
		return load.Stage{}
	}
	to := rate
	if in.Rate.given() {
		to = r.number("rate", in.Rate)
	} else if !in.Hold.given() || index == 0 {
		r.fail(kinds[0], "the stage needs a rate")
	}
	out := load.Hold(to, r.duration("the stage's duration", kinds[0]))
	switch {
	case in.From.given() && !in.Ramp.given():
		r.fail(in.From, "only a ramp takes from")
	case in.From.given():
		out.From = r.number("from", in.From)
	case in.Ramp.given():
		out.From = rate
	}
	return out
}
