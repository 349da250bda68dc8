package resilkey

import (
	"fmt"
	"net/http"
)

// A refusal is an answer of the middleware's own.
type refusal struct {
	outcome outcome
	status  int
	message string
}

var (
	refuseKey = &refusal{outcomeInvalid, http.StatusBadRequest,
		fmt.Sprintf("send one Idempotency-Key header of 1 to %d bytes, such as a UUID", maxKeyLength)}
	refuseBody = &refusal{outcomeInvalid, http.StatusBadRequest,
		"the request's body ended early; send it again with the same Idempotency-Key"}
	refuseAnonymous = &refusal{outcomeAnonymous, http.StatusForbidden,
		"an Idempotency-Key belongs to a user, and this request names none; authenticate and send it again"}
	refuseRunning = &refusal{outcomeRunning, http.StatusConflict,
		"the first request with this Idempotency-Key is still running; ask again with the same key"}
	refuseTaken = &refusal{outcomeRunning, http.StatusConflict,
		"another request has taken over this Idempotency-Key; ask again with the same key for its response"}
	refuseMismatch = &refusal{outcomeMismatch, http.StatusUnprocessableEntity,
		"this Idempotency-Key was used with another method, URL or body; use a new key for a new request"}
	refuseDown = &refusal{outcomeStoreDown, http.StatusServiceUnavailable,
		"the store of idempotency keys cannot be reached; ask again with the same key"}
	refuseFull = &refusal{outcomeStoreFull, http.StatusServiceUnavailable,
		"the store of idempotency keys is full; ask again with the same key"}
	refuseUnreadable = &refusal{outcomeUnreadable, http.StatusServiceUnavailable,
		"this server cannot read the record of this Idempotency-Key; ask again with the same key"}
)

func refuseSize(limit int64) *refusal {
	return &refusal{outcomeRequestTooLarge, http.StatusRequestEntityTooLarge,
		fmt.Sprintf("a request with an Idempotency-Key may have a body of at most %d bytes", limit)}
}

// refuseForgotten does not repeat the first status: with no body, that would
// pass for an empty result.
func refuseForgotten(status int) *refusal {
	return &refusal{outcomeResponseTooLarge, http.StatusGone,
		fmt.Sprintf("this request has run and was answered with status %d, but the response was too large to keep; look up its result", status)}
}

// refuseUnseen does not replay, as the response may be to another request.
func refuseUnseen(status int) *refusal {
	return &refusal{outcomeBodyUnseen, http.StatusGone,
		fmt.Sprintf("a request with this Idempotency-Key has run and was answered with status %d, but this server cannot tell whether it had the same body; look up its result", status)}
}

func (r *refusal) send(w http.ResponseWriter) {
	if r.status == http.StatusConflict || r.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	http.Error(w, r.message, r.status)
}
