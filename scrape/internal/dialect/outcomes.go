package dialect

import (
	"slices"
	"strconv"
	"strings"

	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// The labels that the functions below read.
var (
	httpStatuses      = []string{"http_response_status_code", "http_status_code", "status_code", "status", "code"}
	httpResults       = slices.Concat(httpStatuses, []string{"error_type", "http_method"})
	rpcResults        = []string{"rpc_status_code", "rpc_response_status_code", "rpc_grpc_status_code", "grpc_code", "error_type"}
	micrometerResults = []string{"status", "outcome", "exception"}
)

// statusOutcome takes a class, such as "5xx", too.
func statusOutcome(status string) measure.Outcome {
	switch {
	case len(status) != 3 || status[0] < '1' || status[0] > '5':
		return noOutcome
	case status == "499": // nginx's and Traefik's, for a caller that hung up
		return measure.Canceled
	case status == "429":
		return measure.RejectedRate
	case status[0] == '5':
		return measure.Failure
	case status[0] == '4':
		return measure.Ignored
	}
	return measure.Success
}

// errorOutcome judges a call that got no answer, by the name of its error.
func errorOutcome(name string) measure.Outcome {
	switch name = strings.ToLower(name); {
	case strings.Contains(name, "timeout"), strings.Contains(name, "deadline"):
		return measure.Timeout
	case strings.Contains(name, "cancel"):
		return measure.Canceled
	}
	return measure.Failure
}

// httpOutcome goes by the status first, since clients set error.type on a 404 too.
func httpOutcome(l text.Labels) measure.Outcome {
	outcome := statusOutcome(l.Get(httpStatuses...))
	if problem := l.Get("error_type"); problem != "" && (outcome == noOutcome || outcome == measure.Success) {
		return errorOutcome(problem)
	}
	return outcome
}

// olderClientOutcome knows a call without an answer only by its missing status.
func olderClientOutcome(l text.Labels) measure.Outcome {
	outcome := httpOutcome(l)
	if outcome == noOutcome && l.Get("http_method", "net_peer_name") != "" {
		return measure.Failure
	}
	return outcome
}

func databaseOutcome(l text.Labels) measure.Outcome {
	if problem := l.Get("error_type"); problem != "" {
		return errorOutcome(problem)
	}
	return measure.Success
}

func micrometerOutcome(l text.Labels) measure.Outcome {
	status := l.Get("status")
	if status == "IO_ERROR" || status == "CLIENT_ERROR" {
		return errorOutcome(l.Get("exception"))
	}
	outcome := statusOutcome(status)
	if outcome == noOutcome && l.Get("outcome") == "SERVER_ERROR" {
		return measure.Failure
	}
	return outcome
}

// grpcCodes are in the order of their numbers.
var grpcCodes = []string{
	"ok", "canceled", "unknown", "invalidargument", "deadlineexceeded", "notfound", "alreadyexists", "permissiondenied", "resourceexhausted",
	"failedprecondition", "aborted", "outofrange", "unimplemented", "internal", "unavailable", "dataloss", "unauthenticated",
}

// grpcOutcome takes a number, or a name in any spelling.
func grpcOutcome(code string) measure.Outcome {
	if n, err := strconv.Atoi(code); err == nil && n >= 0 && n < len(grpcCodes) {
		code = grpcCodes[n]
	}
	switch code = strings.ToLower(strings.ReplaceAll(code, "_", "")); code {
	case "ok":
		return measure.Success
	case "canceled", "cancelled":
		return measure.Canceled
	case "deadlineexceeded":
		return measure.Timeout
	case "resourceexhausted":
		return measure.RejectedRate
	case "unknown", "unimplemented", "internal", "unavailable", "dataloss":
		return measure.Failure
	}
	if slices.Contains(grpcCodes, code) {
		return measure.Ignored
	}
	return noOutcome
}

func rpcOutcome(l text.Labels) measure.Outcome {
	if outcome := grpcOutcome(l.Get(rpcResults...)); outcome != noOutcome {
		return outcome
	}
	if problem := l.Get("error_type"); problem != "" {
		return errorOutcome(problem)
	}
	return noOutcome
}

// traefikOutcome knows that Traefik gives gRPC's own number for a gRPC call.
// It does not see the trailer of one that succeeds, and counts that as 2, Unknown.
func traefikOutcome(l text.Labels) measure.Outcome {
	if code := l.Get("code"); code == "2" {
		return measure.Success
	} else if len(code) < 3 {
		return grpcOutcome(code)
	}
	return httpOutcome(l)
}

func hasFlag(l text.Labels, want ...string) bool {
	for flag := range strings.SplitSeq(l.Get("response_flags"), ",") {
		if slices.Contains(want, flag) {
			return true
		}
	}
	return false
}

func istioOutcome(l text.Labels) measure.Outcome {
	status := l.Get("response_code")
	switch {
	case hasFlag(l, "UO"):
		return measure.RejectedFull
	case hasFlag(l, "UT", "SI", "UMSDR"):
		return measure.Timeout
	case status == "0" && hasFlag(l, "DC"):
		// The caller hung up, which is all that its sidecar sees of its own timeout.
		if l.Get("reporter") == "source" {
			return measure.Timeout
		}
		return measure.Canceled
	case status == "0", hasFlag(l, "UH", "UF", "UC", "UR", "NR", "NC", "URX"):
		return measure.Failure
	}
	return overGRPC(status, l.Get("grpc_response_status"))
}

// overGRPC looks behind the HTTP status 200 that a failed gRPC call has.
func overGRPC(status, grpcStatus string) measure.Outcome {
	outcome := statusOutcome(status)
	if inner := grpcOutcome(grpcStatus); inner != noOutcome && (outcome == measure.Success || outcome == noOutcome) {
		return inner
	}
	return outcome
}

// linkerdOutcome follows Linkerd where a route's own rules call a response a failure.
func linkerdOutcome(l text.Labels) measure.Outcome {
	outcome := overGRPC(l.Get("status_code"), l.Get("grpc_status"))
	switch class := l.Get("classification"); {
	case class == "failure" && outcome != measure.Timeout:
		return measure.Failure
	case class == "success" && outcome == noOutcome:
		return measure.Success
	}
	return outcome
}
