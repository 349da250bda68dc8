package scenario

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/resiltop/resiltop/load"
)

// entry reads one item of the mix: a request, or a flow of them.
func (r *reader) entry(doc *document, index int, in *request) load.Request {
	what := fmt.Sprint("request ", index+1)
	var out load.Request
	if in.Steps == nil {
		out = r.request(doc, what, in)
		if in.Think.given() {
			r.fail(in.Think, "think is a pause between the steps of a flow, and this request has no steps")
		}
	} else {
		out = r.flow(doc, what, in)
	}
	if out.Weight = r.number("weight", in.Weight); in.Weight.given() && out.Weight == 0 {
		r.fail(in.Weight, "weight must be more than 0; to leave a request out, remove it")
	}
	return out
}

// flow hands its headers, its version of HTTP and its think time down to its steps.
func (r *reader) flow(doc *document, what string, in *request) load.Request {
	if in.describesRequest() {
		r.fail(in.place(), "%s has steps, so its url, method, body, expect and save belong in one of them", what)
	}
	steps := r.steps(doc, what, in)
	return load.Request{Name: in.Name.text, Steps: steps, Where: r.where(in.place())}
}

// steps reads a step with nothing but think as a pause after the one before it.
func (r *reader) steps(doc *document, what string, flow *request) (out []load.Request) {
	var lastPause scalar
	for i := range flow.Steps {
		in, what := &flow.Steps[i], fmt.Sprintf("step %d of %s", i+1, what)
		if in.Steps != nil || in.Weight.given() {
			r.fail(in.place(), "%s takes no steps or weight of its own", what)
		}
		if in.Think.given() && !in.describesRequest() && len(in.Headers) == 0 {
			if len(out) == 0 || lastPause.given() {
				r.fail(in.Think, "think must follow a step that has no think of its own")
				return nil
			}
		} else {
			in.HTTP = firstGiven(in.HTTP, flow.HTTP)
			out = append(out, r.request(doc, what, in, r.headers(flow.Headers)...))
		}
		lastPause = in.Think
		out[len(out)-1].Think = r.pause(firstGiven(in.Think, flow.Think))
	}
	if len(out) == 0 {
		r.fail(flow.place(), "%s has an empty list of steps", what)
	}
	if lastPause.given() {
		r.fail(lastPause, "think is a pause after a step, and no step follows this one; move it to the step before")
	}
	return out
}

// pause reads "2s", or a range such as "1s-3s".
func (r *reader) pause(s scalar) load.Pause {
	if !s.given() {
		return load.Pause{}
	}
	first, second, _ := strings.Cut(strings.ReplaceAll(s.text, " ", ""), "-")
	least, errLeast := time.ParseDuration(first)
	most, errMost := time.ParseDuration(cmp.Or(second, first))
	if errLeast != nil || errMost != nil || most < least || most > load.MaxThink {
		r.fail(s, "think is %q; use a duration such as 2s or a range such as 1s-3s, of at most %s", s.text, load.MaxThink)
	}
	return load.Pause{Least: least, Most: most}
}

func (r *reader) login(doc *document) *load.Login {
	if len(doc.Setup) == 0 {
		if doc.SetupEvery.given() {
			r.fail(doc.SetupEvery, "setup_every needs a setup to repeat")
		}
		return nil
	}
	login := &load.Login{Steps: r.steps(doc, "setup", &request{Steps: doc.Setup}), Every: r.duration("setup_every", doc.SetupEvery)}
	if doc.SetupEvery.given() && login.Every < load.MinLoginPeriod {
		r.fail(doc.SetupEvery, "setup_every must be at least %s", load.MinLoginPeriod)
	}
	return login
}
