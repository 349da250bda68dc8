package load

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/resiltop/resiltop/load/check"
)

// Limits on flows.
const (
	DefaultMaxFlows = 100_000 // in progress at once
	MaxFlows        = 1_000_000
	MaxThink        = time.Hour
	// maxStepNames takes the place of maxNames in a plan with flows.
	maxStepNames = 100
)

// Pause is a time drawn evenly from a range.
type Pause struct{ Least, Most time.Duration }

// Flow names a flow of a run, and its steps by their place in Setup.Names.
type Flow struct {
	Name  string `json:"name"`
	Steps []int  `json:"steps"`
}

// step is a request's place in a flow, or in the login.
type step struct {
	flow    int // in Setup.Flows
	isFirst bool
	think   Pause
	next    *compiled
}

// flow is one run through the steps.
type flow struct {
	memory
	timing
}

// timing is that of a request. For a flow it adds up the steps so far, which
// leaves out think time.
type timing struct{ due, latency time.Duration }

func newFlow(slots int) *flow { return &flow{memory: memory{values: make([]check.Value, slots)}} }

// LongestThink is the most think time in any one flow. Until the load has run
// for that long, the later steps have not reached their rate.
func (p *Plan) LongestThink() (longest time.Duration) {
	for _, r := range p.Requests {
		longest = max(longest, r.LongestThink())
	}
	return longest
}

// LongestThink is the most think time in a flow. No pause follows the last step.
func (r *Request) LongestThink() (think time.Duration) {
	for _, s := range r.Steps[:max(len(r.Steps)-1, 0)] {
		think += s.Think.Most
	}
	return think
}

// compileEntry prepares an item of the mix, and returns its first request.
func (c *compiler) compileEntry(r Request) (*compiled, error) {
	if !(r.Weight >= 0 && r.Weight <= 1e12) {
		return nil, errorAt(r.Where, fmt.Errorf("the weight is %g; use a positive number", r.Weight))
	}
	// What an entry saves is its own.
	defer func(known []*variable) { c.saved.known = known }(slices.Clip(c.saved.known))
	if len(r.Steps) > 0 {
		return c.compileFlow(r)
	}
	out, err := c.compileStep(r, &inspection{}, false)
	if err != nil {
		return nil, err
	}
	if out.takes = out.uses; c.isFlowOrStep(out.label) {
		return nil, errorAt(r.Where, sameName(out.label))
	}
	out.name, err = c.nameIndex(out.label)
	return out, errorAt(r.Where, err)
}

func (c *compiler) compileFlow(r Request) (*compiled, error) {
	name := cmp.Or(r.Name, fmt.Sprint("flow ", len(c.flows)+1))
	if c.isFlowOrStep(name) || slices.Contains(c.names, name) {
		return nil, errorAt(r.Where, sameName(name))
	}
	first, err := c.compileSteps(r.Steps, false)
	if err != nil {
		return nil, err
	}
	named := Flow{Name: name}
	for s := first; s != nil; s = s.step.next {
		label := name + "/" + s.label
		for n := 2; c.isFlowOrStep(label) || slices.Contains(c.names, label); n++ {
			label = fmt.Sprintf("%s/%s (%d)", name, s.label, n)
		}
		if s.name, err = c.nameIndex(label); err != nil {
			return nil, errorAt(r.Where, err)
		}
		s.step.flow, named.Steps = len(c.flows), append(named.Steps, s.name)
	}
	c.flows = append(c.flows, named)
	return first, nil
}

func (c *compiler) isFlowOrStep(name string) bool {
	return slices.ContainsFunc(c.flows, func(f Flow) bool {
		return f.Name == name || slices.ContainsFunc(f.Steps, func(i int) bool { return c.names[i] == name })
	})
}

func sameName(name string) error {
	return fmt.Errorf("%q names a flow or a step and something else too; give each its own name", name)
}

// compileSteps links the steps, and returns the first.
func (c *compiler) compileSteps(steps []Request, isLogin bool) (first *compiled, err error) {
	link := &first
	for i, r := range steps {
		if len(r.Steps) > 0 || r.Think.Least < 0 || r.Think.Most < r.Think.Least || r.Think.Most > MaxThink {
			return nil, errorAt(r.Where, errors.New("a step has steps of its own, or a think time that is out of range"))
		}
		in := &inspection{quotesAnyFailure: isLogin, keepsCookies: isLogin || i < len(steps)-1}
		if *link, err = c.compileStep(r, in, i > 0); err != nil {
			return nil, err
		}
		s := *link
		s.step = &step{isFirst: i == 0, think: r.Think}
		first.takes, link = first.takes|s.uses, &s.step.next
	}
	return first, nil
}

// compileStep prepares a request with all that it does to its answer.
func (c *compiler) compileStep(r Request, in *inspection, followsAnother bool) (*compiled, error) {
	out, err := c.compile(r)
	if err != nil {
		return nil, err
	}
	in.secrets = &c.secrets
	if err := cmp.Or(c.compileExpect(&r, out, in), c.compileSaves(&r, out, in)); err != nil {
		return nil, err
	}
	if u := newCookieURL(&r, out); u != nil {
		if followsAnother || c.login != nil {
			out.sendCookies(u)
		}
		if in.keepsCookies {
			in.cookieURL = u
		}
	}
	if in.attach(out); out.inspect != nil {
		c.secrets.addFields(out)
	}
	out.prepare()
	return out, nil
}

// beginFlow reports whether there is room for one more. The caller holds the
// lock, as for the rest of this file.
func (e *engine) beginFlow(j *job) bool {
	j.flow = newFlow(e.slots)
	j.flow.due = j.due
	if !j.warmup {
		e.interval.Flows[j.request.step.flow].Scheduled++
	}
	e.inProgress++
	return e.inProgress <= e.plan.MaxFlows
}

// advance returns the step after one that has ended. If there is none, or this
// one failed, the flow ends as this step did.
func (e *engine) advance(j *job, o *outcome) (next job, more bool) {
	s := j.request.step
	j.flow.latency += e.latency(j, o)
	if s.next != nil && !o.isFailure() {
		next = j.following(s.next)
		next.due = o.Ended + e.mix.draw(s.think)
		return next, true
	}
	e.endFlow(j, o, s.next)
	return job{}, false
}

// endFlow takes the first of the steps that will not be sent, if any.
func (e *engine) endFlow(j *job, o *outcome, skipped *compiled) {
	e.inProgress--
	e.tellEnded(j, o, j.flow.timing)
	if j.warmup {
		return
	}
	whole := &e.interval.Flows[j.request.step.flow]
	// A flow that was cut off has no latency: it would look like a quick one.
	if whole.countOutcome(o); !o.wasCutOff() {
		whole.Latency.Record(j.flow.latency)
	}
	for ; skipped != nil; skipped = skipped.step.next {
		e.interval.Requests[skipped.name].Skipped++
		whole.Skipped++
	}
}

// following keeps the flow's row and sequence number. The UUID is new: as an
// idempotency key, one for all steps would have the server replay the first.
func (j *job) following(r *compiled) job {
	next := job{request: r, sequence: j.sequence, row: j.row, warmup: j.warmup, flow: j.flow, session: j.session}
	if r.uses&uuidValue != 0 {
		next.id = newUUID()
	}
	return next
}
