# Written by `resiltop rules`. The label `kind` is the alert's kind in resiltop.
groups:
  - name: resil
    rules:
      - record: edge:resil_calls:rate
        expr: sum by ($EDGE) (rate(resil_calls_total[$WINDOW]))
      - record: edge:resil_failed_calls:rate
        expr: sum by ($EDGE) (rate(resil_calls_total{outcome=~"failure|timeout|rejected_.*|degraded"}[$WINDOW]))
      - record: edge:resil_first_attempts:increase
        expr: sum by ($EDGE) (increase(resil_attempts_total{kind="first"}[$WINDOW]))
      - record: edge:resil_breakers_open:sum
        expr: sum by ($EDGE) (resil_breaker_state{state=~"open|half_open"})
      - record: edge:resil_breaker_untested:count
        expr: |
          edge:resil_breakers_open:sum > 0
          unless on ($EDGE) resil_breaker_state{state="open"} == 1
          and on ($EDGE) sum by ($EDGE) (rate(resil_arrivals_total[$WINDOW])) == 0
      # The share of failed calls that nobody sees. An idle edge is judged by its totals.
      - record: edge:resil_hidden_failures:ratio
        expr: |
          (edge:resil_failed_calls:rate > 0) * 0 + 1
            and on ($SERVICE) sum by ($SERVICE) (rate(resil_requests_total[$WINDOW])) > 0
            and on ($SERVICE) sum by ($SERVICE) (rate(resil_request_errors_total[$WINDOW])) == 0
          or sum by ($EDGE) (rate(resil_fallbacks_total{outcome="success"}[$WINDOW]))
            / (edge:resil_failed_calls:rate > 0)
          or sum by ($EDGE) (resil_fallbacks_total{outcome="success"})
            / (sum by ($EDGE) (resil_calls_total{outcome=~"failure|timeout|rejected_.*|degraded"}) > 0)
      - record: edge:resil_breaker_closings:increase
        expr: max by ($EDGE) (increase(resil_breaker_transitions_total{to="closed"}[$LONG]))
      # Slot-seconds per call count the calls in flight, so a stall shows while it lasts.
      - record: edge:resil_slot_seconds:mean
        expr: |
          sum by ($EDGE) (increase(resil_busy_seconds_total[$WINDOW]))
            / clamp_min(edge:resil_first_attempts:increase, 1)
          and on ($EDGE) sum by ($EDGE) (increase(resil_arrivals_total[$WINDOW])) >= 20
      - record: instance:resil_slot_seconds:mean
        expr: |
          increase(resil_busy_seconds_total[$WINDOW])
            / ignoring (kind) clamp_min(increase(resil_attempts_total{kind="first"}[$WINDOW]), 1)
          and increase(resil_arrivals_total[$WINDOW]) >= 20
      # A mean far over the median comes of stragglers, and in a fleet some instance always has a few.
      - record: edge:resil_slot_seconds:slowest
        expr: |
          max by ($EDGE) (instance:resil_slot_seconds:mean unless instance:resil_slot_seconds:mean
            > 3 * histogram_quantile(0.5, increase(resil_call_duration_seconds_bucket[$WINDOW])))
          > edge:resil_slot_seconds:mean or edge:resil_slot_seconds:mean
      - record: edge:resil_slot_seconds:usual
        expr: quantile_over_time(0.1, edge:resil_slot_seconds:mean[6h])
      # Attempts began, and none has ended. This needs no usual time, and few calls.
      - record: edge:resil_hung_calls:sum
        expr: |
          sum by ($EDGE) (resil_in_flight) >= 2
          and sum by ($EDGE) (increase(resil_attempts_total[$WINDOW])) >= 2
          and sum by ($EDGE) (increase(resil_attempt_duration_seconds_count[$WINDOW])) == 0
      - record: edge:resil_attempts_per_call:ratio
        expr: |
          1 + sum by ($EDGE) (increase(resil_attempts_total{kind="retry"}[$WINDOW]))
            / (edge:resil_first_attempts:increase >= 20)
          or edge:resil_first_attempts:increase * 0 + 1
      - record: edge:resil_target:info
        expr: |
          max by ($EDGE, target) (label_replace(
            label_replace(resil_policy_info, "target", "$1", "dependency", "(.*)"),
            "target", "$1", "settings", "target=([^ ]+).*"))
      # Each of these adds the hop above, up to a path of four.
      - record: path2:resil_attempts_per_call:ratio
        expr: |
          edge:resil_attempts_per_call:ratio * on ($SERVICE) group_left () max by ($SERVICE) (label_replace(
            edge:resil_target:info * on ($EDGE) group_left () edge:resil_attempts_per_call:ratio,
            "caller", "$1", "target", "(.*)"))
          or edge:resil_attempts_per_call:ratio
      - record: path3:resil_attempts_per_call:ratio
        expr: |
          edge:resil_attempts_per_call:ratio * on ($SERVICE) group_left () max by ($SERVICE) (label_replace(
            edge:resil_target:info * on ($EDGE) group_left () path2:resil_attempts_per_call:ratio,
            "caller", "$1", "target", "(.*)"))
          or edge:resil_attempts_per_call:ratio
      - record: path4:resil_attempts_per_call:ratio
        expr: |
          edge:resil_attempts_per_call:ratio * on ($SERVICE) group_left () max by ($SERVICE) (label_replace(
            edge:resil_target:info * on ($EDGE) group_left () path3:resil_attempts_per_call:ratio,
            "caller", "$1", "target", "(.*)"))
          or edge:resil_attempts_per_call:ratio
      # Calls that a full pool refused, other than for their low priority.
      - record: edge:resil_overflow:rate
        expr: |
          sum by ($EDGE) (rate(resil_calls_total{outcome="rejected_full"}[$WINDOW]))
            - sum by ($EDGE) (rate(resil_shed_total[$WINDOW]))
      # An adaptive limit that has been under its ceiling. What the pool did then says nothing of its size.
      - record: edge:resil_limit_lowered:count
        expr: |
          count by ($EDGE) (increase(resil_bulkhead_limited_total[$WINDOW]) > 0
            or min_over_time(resil_bulkhead_limit[$WINDOW]) < min_over_time(resil_bulkhead_size[$WINDOW]))
      - record: edge:resil_overflow:target
        expr: 0.001 * sum by ($EDGE) (increase(resil_calls_total[$LONG]))
      - record: service:resil_errors:ratio
        expr: |
          (sum by ($SERVICE) (increase(resil_request_errors_total[$WINDOW])
            or increase(resil_requests_refused_total{reason="overload"}[$WINDOW])) >= 5)
            / sum by ($SERVICE) (increase(resil_requests_total[$WINDOW]))
      # What is left when each failed call that got no fallback has failed one request.
      - record: service:resil_own_errors:ratio
        expr: |
          service:resil_errors:ratio - sum by ($SERVICE) (
            clamp_min(edge:resil_failed_calls:rate - sum by ($EDGE) (rate(resil_fallbacks_total{outcome="success"}[$WINDOW])), 0)
            or edge:resil_failed_calls:rate)
            / sum by ($SERVICE) (rate(resil_requests_total[$WINDOW]))
      - record: service:resil_request_seconds:mean
        expr: |
          sum by ($SERVICE) (increase(resil_request_duration_seconds_sum[$WINDOW]))
            / (sum by ($SERVICE) (increase(resil_request_duration_seconds_count[$WINDOW])) >= 20)
      # Calls made in parallel can take this under 0, so it is only compared with its own past.
      - record: service:resil_own_seconds:mean
        expr: |
          service:resil_request_seconds:mean - sum by ($SERVICE) (increase(resil_busy_seconds_total[$WINDOW]))
            / sum by ($SERVICE) (increase(resil_request_duration_seconds_count[$WINDOW]))
          or service:resil_request_seconds:mean
      - record: service:resil_request_seconds:usual
        expr: quantile_over_time(0.1, service:resil_request_seconds:mean[6h])
      - record: service:resil_own_seconds:usual
        expr: quantile_over_time(0.1, service:resil_own_seconds:mean[6h])

      - alert: ResilServiceSlow
        expr: |
          service:resil_request_seconds:mean > 2 * service:resil_request_seconds:usual
          and service:resil_own_seconds:mean - service:resil_own_seconds:usual > 0.05
          and service:resil_own_seconds:mean - service:resil_own_seconds:usual
            > (service:resil_request_seconds:mean - service:resil_request_seconds:usual) / 2
        for: $WINDOW
        keep_firing_for: $WINDOW
        labels: {kind: service_slow, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} takes {{ $value | humanizeDuration }} to answer, far over its usual, and its dependencies do not explain that"
          action: Look at its CPU, its locks and its latest deploy, and at anything that it calls without a guard.
      - alert: ResilOnFallback
        expr: |
          (sum by ($EDGE) (increase(resil_fallbacks_total{outcome="success"}[$WINDOW])) >= 5)
            / sum by ($EDGE) (increase(resil_calls_total[$WINDOW])) >= 0.5
          unless on ($EDGE) max_over_time(resil_breaker_state{state=~"open|half_open|forced_open"}[$WINDOW]) == 1
          unless on ($EDGE) increase(resil_calls_total{outcome="degraded"}[$WINDOW]) > 0
        for: $WINDOW
        keep_firing_for: $WINDOW
        labels: {kind: on_fallback, severity: critical}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: {{ $value | humanizePercentage }} of calls get their fallback, and no breaker is open"
          action: Users get degraded answers. Look at what the calls end in; a 401 or a 429 opens no breaker.

      - alert: ResilSilentOpenBreaker
        expr: |
          edge:resil_breakers_open:sum > 0
          and on ($EDGE) edge:resil_hidden_failures:ratio >= 0.8
          unless on ($EDGE) edge:resil_breaker_untested:count
        labels: {kind: silent_open_breaker, severity: critical}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: the breaker is open on {{ $value }} instance(s), and no error graph shows it"
          action: Look at the dependency. Users get degraded answers until it is back.
      - alert: ResilSilentOpenBreaker
        expr: edge:resil_breaker_untested:count and on ($EDGE) edge:resil_hidden_failures:ratio >= 0.8
        labels: {kind: silent_open_breaker, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: the breaker is untested: half-open, with no traffic to probe with"
          action: Send a few calls to learn whether the dependency is back.
      - alert: ResilBreakerOpen
        expr: |
          edge:resil_breakers_open:sum > 0
          unless on ($EDGE) edge:resil_hidden_failures:ratio >= 0.8
          unless on ($EDGE) edge:resil_breaker_untested:count
        keep_firing_for: $WINDOW
        labels: {kind: breaker_open, severity: critical}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: the breaker is open on {{ $value }} instance(s), and callers get errors"
          action: Look at the dependency. The breaker closes by itself when its probes succeed.
      - alert: ResilBreakerOpen
        expr: edge:resil_breaker_untested:count unless on ($EDGE) edge:resil_hidden_failures:ratio >= 0.8
        labels: {kind: breaker_open, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: the breaker is untested: half-open, with no traffic to probe with"
          action: Send a few calls to learn whether the dependency is back.
      - alert: ResilBreakerFlapping
        expr: round(edge:resil_breaker_closings:increase) >= 3
        labels: {kind: breaker_flapping, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: the breaker has opened and closed about {{ $value }} times in $LONG"
          action: The dependency passes the probes but fails under full load. Look at its capacity.
      - alert: ResilBreakerTripped
        expr: |
          sum by ($EDGE) (increase(resil_breaker_transitions_total{to="open"}[$WINDOW])) > 0
          unless on ($EDGE) max_over_time(resil_breaker_state{state=~"open|half_open"}[$WINDOW]) == 1
          unless on ($EDGE) round(edge:resil_breaker_closings:increase) >= 3
        labels: {kind: breaker_tripped, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: the breaker opened and closed again between two scrapes"
          action: Look for a short fault in the dependency.
      - alert: ResilBreakerForced
        expr: |
          sum by ($EDGE) (resil_breaker_state{state=~"forced_open|disabled"}
            unless ignoring (state, setting, configured) resil_override_seconds_left{setting="breaker.force"} < +Inf) > 0
        for: 5m
        labels: {kind: breaker_forced, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: the breaker is forced open or disabled on {{ $value }} instance(s), with no end set"
          action: Reset breaker.force when it is no longer needed.
      - alert: ResilDegradeOn
        expr: |
          sum by ($EDGE) (resil_policy_info{settings=~"(.* )?degrade=true( .*)?"}
            unless ignoring (settings, setting, configured) resil_override_seconds_left{setting="degrade"} < +Inf)
        for: 5m
        labels: {kind: degrade_on, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: {{ $value }} instance(s) have the degrade switch on, with no end set"
          action: Reset degrade when it is no longer needed.
      - alert: ResilFaultInjected
        expr: sum by ($EDGE) (resil_policy_info{settings=~"(.* )?fault[.](delay|errors|hang)=.*"})
        keep_firing_for: $WINDOW
        labels: {kind: fault_injected, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: a fault is injected on {{ $value }} instance(s), so other alerts on these calls may be its doing"
          action: The fault ends by itself. To end it now, set fault=off on the guard with resiltop tune.
      - alert: ResilMembersOut
        expr: max by ($EDGE) (resil_cluster_members_out) > 0
        for: $WINDOW
        keep_firing_for: $WINDOW
        labels: {kind: members_out, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: {{ $value }} member(s) of the cluster are out"
          action: Find the failing instances of the dependency. If all are out, look at it as a whole.

      # A pool may reject 0.1% of the calls. Rejections come in runs, hence the wide margin for chance.
      - alert: ResilBulkheadSaturated
        expr: |
          max by ($EDGE) (rate(resil_busy_seconds_total[$WINDOW]) / resil_bulkhead_size) and on ($EDGE) (
            edge:resil_overflow:rate > 0.001 * edge:resil_calls:rate
              and sum by ($EDGE) (increase(resil_calls_total{outcome="rejected_full"}[$LONG]))
                - sum by ($EDGE) (increase(resil_shed_total[$LONG]))
                > edge:resil_overflow:target + 6 * sqrt(edge:resil_overflow:target)
            or rate(resil_bulkhead_waits_total[$WINDOW]) > 0.5 * rate(resil_arrivals_total[$WINDOW]))
          unless on ($EDGE) edge:resil_limit_lowered:count
        keep_firing_for: $WINDOW
        labels: {kind: bulkhead_saturated, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: the pool rejects over 0.1% of the calls, or most wait for a slot ({{ $value | humanizePercentage }} in use on the fullest instance)"
          action: Check whether the dependency has slowed down. Enlarge the pool only if it has not.
      - alert: ResilLimitLowered
        expr: |
          sum by ($EDGE) (rate(resil_bulkhead_limited_total[$WINDOW])) / edge:resil_calls:rate >= 0.01
          or sum by ($EDGE) (rate(resil_bulkhead_waits_total[$WINDOW])) / edge:resil_calls:rate >= 0.5
            and on ($EDGE) edge:resil_limit_lowered:count
          or sum by ($SERVICE) (rate(resil_requests_refused_total{reason="overload"}[$WINDOW]))
            / sum by ($SERVICE) (rate(resil_requests_total[$WINDOW])) >= 0.01
        keep_firing_for: $WINDOW
        labels: {kind: limit_lowered, severity: warning}
        annotations:
          summary: "{{ with $labels.dependency }}{{ . }}{{ else }}{{ $labels.caller }}{{ end }} is overloaded: an adaptive limit in {{ $labels.caller }} holds back {{ $value | humanizePercentage }} of its load"
          action: Give it capacity, or send it less. The limit rises again by itself, and a bigger pool changes nothing.
      - alert: ResilRetryAmplification
        expr: |
          path4:resil_attempts_per_call:ratio and on ($EDGE) (
            edge:resil_attempts_per_call:ratio > 1.5
            or path4:resil_attempts_per_call:ratio > 2
              and on ($EDGE) path4:resil_attempts_per_call:ratio / edge:resil_attempts_per_call:ratio <= 2
            or sum by ($EDGE) (increase(resil_retries_refused_total{reason="budget"}[$WINDOW])) > 0
              and on ($EDGE) edge:resil_first_attempts:increase >= 20)
        keep_firing_for: $WINDOW
        labels: {kind: retry_amplification, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: retries multiply the load about {{ $value | printf \"%.1f\" }}x, or have used up their budget"
          action: Find why the dependency fails, and retry in one layer only.
      - alert: ResilDependencySlow
        expr: |
          (edge:resil_slot_seconds:slowest > 3 * edge:resil_slot_seconds:usual
            and edge:resil_slot_seconds:slowest > edge:resil_slot_seconds:usual + 0.05
            or max by ($EDGE) (resil_oldest_call_seconds) and edge:resil_hung_calls:sum)
          unless on ($EDGE) edge:resil_breakers_open:sum > 0
          unless on ($EDGE) path4:resil_attempts_per_call:ratio > 1.5
        for: $WINDOW
        keep_firing_for: $WINDOW
        labels: {kind: dependency_slow, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: calls take {{ $value | humanizeDuration }} on the slowest instance, far over their usual"
          action: Look at the dependency. A bigger pool makes this worse.
      - alert: ResilDependencyFailing
        expr: |
          (sum by ($EDGE) (increase(resil_attempt_failures_total[$WINDOW])) >= 5)
            / sum by ($EDGE) (increase(resil_attempts_total[$WINDOW])) >= 0.1
          unless on ($EDGE) edge:resil_breakers_open:sum > 0
          unless on ($EDGE) edge:resil_attempts_per_call:ratio > 1.5
        for: $WINDOW
        keep_firing_for: $WINDOW
        labels: {kind: dependency_failing, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: {{ $value | humanizePercentage }} of attempts fail or time out"
          action: Look at the logs and the latest deploy of the dependency.
      - alert: ResilFallbackFailing
        expr: sum by ($EDGE) (rate(resil_fallbacks_total{outcome="failure"}[$WINDOW])) / edge:resil_calls:rate >= 0.05
        for: $WINDOW
        keep_firing_for: $WINDOW
        labels: {kind: fallback_failing, severity: warning}
        annotations:
          summary: "{{ $labels.caller }} -> {{ $labels.dependency }}: the fallback fails on {{ $value | humanizePercentage }} of calls"
          action: Callers get errors in spite of the fallback. Check what it relies on.
      - alert: ResilLoadShed
        expr: |
          sum by ($EDGE) (rate(resil_shed_total[$WINDOW])) / edge:resil_calls:rate >= 0.01
          or sum by ($EDGE) (rate(resil_calls_total{outcome="rejected_deadline"}[$WINDOW])) / edge:resil_calls:rate >= 0.01
          or sum by ($SERVICE) (rate(resil_requests_refused_total{reason="expired"}[$WINDOW]))
            / sum by ($SERVICE) (rate(resil_requests_total[$WINDOW])) >= 0.01
        for: $WINDOW
        keep_firing_for: $WINDOW
        labels: {kind: load_shed, severity: warning}
        annotations:
          summary: "{{ $labels.caller }}{{ with $labels.dependency }} -> {{ . }}{{ end }}: {{ $value | humanizePercentage }} of the load is shed, for low priority or for lack of time"
          action: Find what fills the pool or uses up the deadline.
      - alert: ResilRateLimited
        expr: |
          sum by ($EDGE) (rate(resil_calls_total{outcome="rejected_rate"}[$WINDOW])) / edge:resil_calls:rate >= 0.01
          or sum by ($SERVICE) (rate(resil_requests_refused_total{reason="rate"}[$WINDOW]))
            / sum by ($SERVICE) (rate(resil_requests_total[$WINDOW])) >= 0.01
        for: $WINDOW
        keep_firing_for: $WINDOW
        labels: {kind: rate_limited, severity: warning}
        annotations:
          summary: "{{ $labels.caller }}{{ with $labels.dependency }} -> {{ . }}{{ end }}: a rate limit refuses {{ $value | humanizePercentage }} of the load"
          action: Find who sends more than planned, or raise the limit.
      - alert: ResilAbandonedWork
        expr: |
          sum by ($SERVICE) (rate(resil_requests_abandoned_total[$WINDOW]))
            / sum by ($SERVICE) (rate(resil_requests_total[$WINDOW])) >= 0.1
          and sum by ($SERVICE) (rate(resil_abandoned_seconds_total[$WINDOW])) >= 1
        for: $WINDOW
        keep_firing_for: $WINDOW
        labels: {kind: abandoned_work, severity: warning}
        annotations:
          summary: "{{ $labels.caller }}: {{ $value | humanizePercentage }} of requests run on after their caller has gone"
          action: Pass the request's context to everything that the handler calls.
      # This comes after the alerts on dependencies, as it stays quiet where they explain the errors.
      - alert: ResilServiceFailing
        expr: |
          service:resil_errors:ratio >= 0.05 unless (
            service:resil_own_errors:ratio < 0.05 and on ($SERVICE) ALERTS{alertname=~"Resil.*", dependency!="", kind!="fault_injected"})
        for: $WINDOW
        keep_firing_for: $WINDOW
        labels: {kind: service_failing, severity: critical}
        annotations:
          summary: "{{ $labels.caller }} answers {{ $value | humanizePercentage }} of its requests with a server error, and no alert on a dependency explains that"
          action: Look at its logs and its latest deploy.
      - alert: ResilSourceDown
        expr: up == 0 and on (job, instance) last_over_time(resil_breakers_open[1d])
        for: $WINDOW
        labels: {kind: source_down, severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped, so none of these alerts can fire for it"
          action: Check that the service is running and that Prometheus can reach it.
