package diagnose

import "math"

// proof is the surprise that rules out luck, which gives it once in
// e^12 = 160,000 looks at most.
const proof = 12

// surprise says how unlikely k of n is, if the true share is usual. By the
// Chernoff bound, a share that far off has a chance of e^-surprise at most.
func surprise(k, n, usual float64) float64 {
	term := func(seen, expected float64) float64 {
		if seen <= 0 {
			return 0
		}
		return seen * math.Log(seen/expected)
	}
	k = min(k, n)
	return term(k, n*usual) + term(n-k, n*(1-usual))
}

// beyondChance reports whether k of n is both far above the usual share and
// too many to be luck.
func beyondChance(k, n, usual float64) bool {
	const margin = 0.1
	return usual < 1 && k >= n*(usual+min(margin, (1-usual)/2)) && surprise(k, n, usual) >= proof
}
