package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/internal/show"
)

const mostSoundRetries = 3

func (p *examined) retries() bool { return p.policy.Retry.Attempts > 1 }

func noJitter(p *examined) (evidence, fix string) {
	if !p.retries() || !p.policy.Retry.NoJitter {
		return "", ""
	}
	return fmt.Sprintf("it retries after exactly %s, with no jitter, so callers that failed together retry together", p.policy.Get("retry.backoff")),
		"remove retry.no_jitter"
}

func tooManyRetries(p *examined) (evidence, fix string) {
	attempts := p.policy.Retry.Attempts
	if attempts-1 <= mostSoundRetries {
		return "", ""
	}
	return fmt.Sprintf("%d attempts are %d retries; past %d they seldom succeed, and add load when the dependency can least take it", attempts, attempts-1, mostSoundRetries),
		"set retry.attempts=3"
}

func retriesInSeveralLayers(p *examined) (evidence, fix string) {
	if !p.retries() {
		return "", ""
	}
	lower, withoutMiddleware := p.retryingBelow()
	switch {
	case lower == nil:
		return "", ""
	case p.policy.Retry.EveryLayer:
		fix = "remove retry.every_layer"
	case withoutMiddleware != "":
		fix = fmt.Sprintf("serve %s through resil's middleware, which tells callers that it has already retried, or set retry=off here", withoutMiddleware)
	default:
		return "", ""
	}
	own, below := p.policy.Retry.Attempts, lower.policy.Retry.Attempts
	return fmt.Sprintf("its %d attempts come on top of the %d of %s, so one call can put %d requests on %s", own, below, lower, own*below, lower.target), fix
}

// retryingBelow finds the nearest guard further down that retries too. withoutMiddleware
// names a service on the way that cannot pass "already retried" up.
func (p *examined) retryingBelow() (lower *examined, withoutMiddleware string) {
	type step struct {
		*examined
		withoutMiddleware string
	}
	visited := map[string]bool{p.Caller: true}
	for queue := []step{{p, ""}}; len(queue) > 0; queue = queue[1:] {
		above := queue[0]
		if visited[above.target] {
			continue
		}
		visited[above.target] = true
		for _, callee := range above.callees {
			next := step{callee, above.withoutMiddleware}
			if callee.spring != nil || callee.live && !callee.middleware {
				next.withoutMiddleware = callee.Caller
			}
			if callee.retries() && (next.withoutMiddleware != "" || p.policy.Retry.EveryLayer) {
				return callee, next.withoutMiddleware
			}
			queue = append(queue, next)
		}
	}
	return nil, ""
}

// coversClientErrors knows the classes that RestTemplate, WebClient and Feign
// throw for a 4xx, and those above them.
func coversClientErrors(class string) bool {
	return slices.Contains([]string{
		"HttpClientErrorException", "HttpStatusCodeException", "RestClientResponseException", "RestClientException",
		"WebClientResponseException", "WebClientException", "FeignClientException", "FeignException",
		"RuntimeException", "Exception", "Throwable",
	}, class[strings.LastIndexAny(class, ".$")+1:])
}

func retriesClientErrors(p *examined) (evidence, fix string) {
	if p.spring == nil || !p.retries() {
		return "", ""
	}
	i := slices.IndexFunc(p.spring.RetryOn, coversClientErrors)
	if i < 0 || slices.ContainsFunc(p.spring.NeverRetryOn, coversClientErrors) {
		return "", ""
	}
	return fmt.Sprintf("retryExceptions has %s, which takes in 4xx answers; a request that was wrong is wrong again", p.spring.RetryOn[i]),
		"list only timeouts, I/O errors and server errors, such as HttpServerErrorException"
}

func retryWithoutKey(p *examined) (evidence, fix string) {
	refused := int(p.seen.RetriesUnsafe.Or(0))
	if refused == 0 {
		return "", ""
	}
	return fmt.Sprintf("%s in %s could not be retried or failed over, being neither idempotent nor keyed", show.Count(refused, "call"), show.Seconds(p.seen.Seconds)),
		"give writes an idempotency key, mark reads with resil.Idempotent(), or set retry=off"
}
