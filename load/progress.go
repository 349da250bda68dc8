package load

import "time"

// Progress tells of one request, or one whole flow, as it comes due or ends.
type Progress struct {
	Name string
	// Due runs from the start of the run.
	Due   time.Duration
	Ended bool

	Latency time.Duration
	Status  Status
	// Failed is as [Tally.Failed] counts it.
	Failed bool
}

// entryName is a plain request's own name, and for a step that of its flow.
func (e *engine) entryName(j *job) string {
	if s := j.request.step; s != nil {
		return e.setup.Flows[s.flow].Name
	}
	return e.setup.Names[j.request.name]
}

func (e *engine) tellDue(j *job) {
	if e.plan.OnRequest != nil {
		e.plan.OnRequest(Progress{Name: e.entryName(j), Due: j.due})
	}
}

// tellEnded takes a plain request, or the step that ended a flow.
func (e *engine) tellEnded(j *job, o *outcome, whole timing) {
	if e.plan.OnRequest == nil {
		return
	}
	e.plan.OnRequest(Progress{
		Name: e.entryName(j), Due: whole.due, Ended: true, Latency: whole.latency,
		Status: o.Status, Failed: !o.wasCutOff() && o.isFailure(),
	})
}
