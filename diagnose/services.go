package diagnose

import (
	"math"
	"slices"

	"github.com/resiltop/resiltop/diagnose/alert"
	"github.com/resiltop/resiltop/diagnose/cause"
	"github.com/resiltop/resiltop/diagnose/health"
	"github.com/resiltop/resiltop/diagnose/measure"
	"github.com/resiltop/resiltop/scrape"
)

func serviceRows(f *measure.Fleet, g *cause.Graph, marks map[Edge]alert.Mark) []Service {
	rows := make([]Service, len(f.Services))
	for i, server := range f.Services {
		s, mark := g.Service(server.Name), marks[Edge{Caller: server.Name}]
		rows[i] = Service{Name: s.Name, Instances: len(server.Live), Entry: s.Entry, Answers: answersOf(s), Severity: mark.Severity, Cause: mark.Cause}
		rows[i].Limit, rows[i].Ceiling = server.Limit, server.Ceiling
		if len(server.All) < 2 {
			continue
		}
		parts := s.Own.Parts
		for _, in := range server.All {
			view, v := View{Name: in.Source, Down: in.Stale}, &health.Verdict{}
			if len(parts) > 0 && parts[0].Name == in.Source {
				v, parts = &parts[0].Verdict, parts[1:]
			}
			if !in.Stale {
				view.Answers = servedAnswers(&in.Window, in.InFlight, v)
			}
			rows[i].PerInstance = append(rows[i].PerInstance, view)
		}
	}
	return rows
}

func answersOf(s *cause.Service) Answers {
	a := servedAnswers(&s.Server.Window, s.Server.InFlight, &s.Own)
	worst := s.Own.Worst()
	a.Rate, a.Slow, a.Failing = s.Server.Rate, worst.Slow && !worst.Easing, worst.Failing && !worst.Easing
	if w := &s.Server.Window; a.Failing && s.Declining() {
		a.ClientErrorShare = measure.ShareOfRequests(w, w.ClientErrors)
	}
	return a
}

func servedAnswers(w *scrape.Served, inFlight scrape.Value, v *health.Verdict) Answers {
	a := usualAnswers(v)
	a.Rate, a.ErrorShare, a.InFlight = w.Rate(w.Requests), measure.ShareOfRequests(w, w.Errors), inFlight
	a.MeanSeconds = w.Duration.Mean()
	a.P99Seconds, a.P99Rough = w.Duration.Estimate(0.99)
	if !w.Errors.IsKnown() {
		a.UsualErrorShare = scrape.Value{}
	}
	return a
}

// usualAnswers fills in the verdict and the usual figures.
func usualAnswers(v *health.Verdict) Answers {
	u := &v.Usual
	return Answers{
		Slow: v.Slow && !v.Easing, Failing: v.Failing && !v.Easing,
		UsualRate: u.Rate, UsualErrorShare: u.FailedShare, UsualMeanSeconds: u.Mean, UsualP99Seconds: u.P99, UsualP99Rough: u.P99Rough,
	}
}

// usersOf adds up the entry services: by their own count, or else by that of whoever calls from outside.
func usersOf(g *cause.Graph, marks map[Edge]alert.Mark) *Users {
	var u Users
	var entries []Answers
	for _, s := range g.Services {
		switch i := slices.IndexFunc(s.In, func(e *cause.Edge) bool { return e.Outside && len(e.Live) > 0 }); {
		case s.Server != nil && s.Server.CountsRequests() && s.Entry:
			entries = append(entries, answersOf(s))
		case i >= 0:
			a, figures := usualAnswers(&s.In[i].Health), s.In[i].Figures
			a.Rate, a.ErrorShare, a.MeanSeconds, a.P99Seconds, a.InFlight = figures.Rate, figures.ErrorShare, figures.MeanSeconds, figures.P99Seconds, figures.InFlight
			a.P99Rough = figures.P99Rough
			entries = append(entries, a)
		default:
			continue
		}
		u.Services = append(u.Services, s.Name)
	}
	if len(entries) == 0 {
		return nil
	}
	mean := func(value, weight func(Answers) scrape.Value) scrape.Value {
		var sum, weights float64
		for _, a := range entries {
			if v, ok := value(a).Get(); ok {
				w := max(weight(a).Or(0), 1e-9)
				sum, weights = sum+v*w, weights+w
			}
		}
		return scrape.Known(sum / weights)
	}
	rate := func(a Answers) scrape.Value { return a.Rate }
	usualRate := func(a Answers) scrape.Value { return scrape.Known(a.UsualRate.Or(a.Rate.Or(0))) }
	u.ErrorShare = mean(func(a Answers) scrape.Value { return a.ErrorShare }, rate)
	if slices.ContainsFunc(entries, func(a Answers) bool { return a.ClientErrorShare.IsKnown() }) {
		u.ClientErrorShare = mean(func(a Answers) scrape.Value { return scrape.Known(a.ClientErrorShare.Or(0)) }, rate)
	}
	u.MeanSeconds = mean(func(a Answers) scrape.Value { return a.MeanSeconds }, rate)
	u.UsualErrorShare = mean(func(a Answers) scrape.Value { return a.UsualErrorShare }, usualRate)
	u.UsualMeanSeconds = mean(func(a Answers) scrape.Value { return a.UsualMeanSeconds }, usualRate)
	for _, a := range entries {
		u.Rate, u.UsualRate, u.InFlight = u.Rate.Plus(a.Rate), u.UsualRate.Plus(a.UsualRate), u.InFlight.Plus(a.InFlight)
		u.P99Seconds, u.UsualP99Seconds = u.P99Seconds.Max(a.P99Seconds), u.UsualP99Seconds.Max(a.UsualP99Seconds)
		u.P99Rough, u.UsualP99Rough = u.P99Rough || a.P99Rough, u.UsualP99Rough || a.UsualP99Rough
		u.Slow, u.Failing = u.Slow || a.Slow, u.Failing || a.Failing
	}
	for _, e := range g.Edges {
		if marks[e.Edge].Severity != "" && e.FallbackShare().Or(0) > 0 {
			u.FallbackShare = u.FallbackShare.Max(e.FallbackShare())
		}
	}
	return &u
}

// noteDelay calls users slowed when a slow service has been found and their mean has clearly
// risen. One slow instance of several can be too little for a verdict at the entry service.
func (u *Users) noteDelay(groups []alert.Group) {
	found := slices.ContainsFunc(groups, func(g alert.Group) bool { return g.Kind == cause.Slow && !g.Easing })
	if u != nil && found && u.MeanSeconds.Or(0) > 1.3*u.UsualMeanSeconds.Or(math.Inf(1))+0.008 {
		u.Slow = true
	}
}

// unhurt reports users who see no more errors and no more delay than usual.
func (u *Users) unhurt() bool {
	slower := u.MeanSeconds.Or(0) > 2*u.UsualMeanSeconds.Or(math.Inf(1))
	return !u.Slow && !u.Failing && !slower && u.ErrorShare.Or(0) <= min(u.UsualErrorShare.Or(0), maxUsualServiceErrors)+0.01
}
