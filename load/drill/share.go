package drill

import "math"

// A run makes some hundred comparisons, and a sound system must pass them all.
const (
	// harmChance is how rarely chance alone may make a request seem to suffer.
	harmChance = 1e-4
	// spreadChance is the same for "more than under quick errors", once it has suffered.
	spreadChance = 1e-3
	// priorRequests is the weight, in requests, of having found the system well.
	priorRequests = 10
)

// share is how many of some requests or calls were bad.
type share struct{ bad, all float64 }

func (s share) value() float64 {
	if s.all == 0 {
		return 0
	}
	return s.bad / s.all
}

// exceeds reports whether more were bad than are allowed, and than the usual share explains.
func (s share) exceeds(usual share, allowed float64) bool {
	if s.bad == 0 || s.value() <= allowed {
		return false
	}
	return allowed == 0 && usual.bad == 0 || s.chance(usual, allowed) < harmChance
}

// chance is how likely so many bad ones are, if nothing has changed since an
// earlier sample of a system that was found to keep to the allowed share.
func (s share) chance(earlier share, allowed float64) float64 {
	return s.tail(share{earlier.bad + priorRequests*allowed, earlier.all + priorRequests})
}

// tail is chance with nothing known but the earlier sample. It is the tail of the
// beta-binomial distribution, so it allows for both samples being small.
func (s share) tail(earlier share) float64 {
	a, b := earlier.bad+0.5, earlier.all-earlier.bad+0.5
	if s.value() <= a/(a+b) {
		return 1 // no more than expected
	}
	var tail float64
	for k, term := math.Ceil(s.bad), 1.0; k <= s.all && term > tail*1e-9; k++ {
		term = math.Exp(logBeta(k+a, s.all-k+b) - logBeta(a, b) - logBeta(k+1, s.all-k+1) - math.Log(s.all+1))
		tail += term
	}
	return tail
}

func logBeta(a, b float64) float64 {
	la, _ := math.Lgamma(a)
	lb, _ := math.Lgamma(b)
	lab, _ := math.Lgamma(a + b)
	return la + lb - lab
}
