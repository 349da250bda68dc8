package diagnose

import "fmt"

const (
	slowAction    = "Look at %[2]s. A tighter timeout and a breaker keep %[1]s from waiting on it; a bigger pool makes it worse."
	failingAction = "Look at the logs and the latest deploy of %[2]s."
	outlierAction = "Most instances of %[1]s reach %[2]s well. Compare the settings and the network of those that do not."
)

func checkSlow(e *edgeWatch) *sign {
	return e.illSign(faultSlow, e.health.badShare() >= 0.5 && len(e.health.outliers) == 0, slowAction)
}

func checkFailing(e *edgeWatch) *sign {
	return e.illSign(faultFailing, e.figures.ErrorShare.Or(0) >= 0.5, failingAction)
}

// illSign is the shape of the two rules about the dependency itself.
func (e *edgeWatch) illSign(kind string, critical bool, action string) *sign {
	h := &e.health
	f, shown := e.fault, h.marked || h.failing || h.streak.proven
	if shown && !e.starved {
		f = e.dependencyFault()
	}
	if !shown && !e.starved || f.kind != kind {
		return nil
	}
	if len(h.outliers) > 0 {
		action = outlierAction
	}
	s := &sign{
		severity: criticalIf(critical), proven: h.lasting || h.streak.proven, since: f.since,
		past:    h.cleanSeconds > 0 && !h.streak.proven,
		message: fmt.Sprintf("%s is %s: %s", e.target, kind, f.evidence), action: fmt.Sprintf(action, e.Caller, e.target),
	}
	if !shown {
		s.severity = ""
	}
	return s
}
