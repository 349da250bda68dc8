package load

import "time"

// Progress tells of one request, or one whole flow, as it comes due or ends.
type Progress struct {
	Name string
	// Due runs from the start of the run.
	Due   time.Duration
	Ended bool

	// Latency includes Lateness, which is the generator's own part of it.
	Latency, Lateness time.Duration
	Status            Status
	// Failed is as [Tally.Failed] counts it.
	Failed   bool
	Obstacle Obstacle
}

func (e *engine) tellDue(j *job) {
	if e.plan.OnRequest != nil {
		e.plan.OnRequest(Progress{Name: e.setup.Names[j.request.name], Due: j.due})
	}
}

func (e *engine) tellEnded(j *job, o *outcome, latency time.Duration) {
	if e.plan.OnRequest == nil {
		return
	}
	cutOff := o.Obstacle == Interrupted || o.Failure == Unfinished
	e.plan.OnRequest(Progress{
		Name: e.setup.Names[j.request.name], Due: j.due, Ended: true, Latency: latency, Lateness: max(j.released-j.due, 0),
		Status: o.Status, Failed: !cutOff && (o.Status == 0 || o.Status.Failed()), Obstacle: o.Obstacle,
	})
}
