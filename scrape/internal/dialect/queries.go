package dialect

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// AllNames lists the metrics that we read, with underscores.
func AllNames() []string { return slices.Collect(maps.Keys(families)) }

// Known returns the families of those of a server's metric names that we read.
func Known(names []string) map[string]*Family {
	found := map[string]*Family{}
	for _, name := range names {
		plain := strings.ReplaceAll(name, ".", "_")
		if f := families[plain]; f != nil {
			found[name] = f
		} else if strings.HasPrefix(plain, envoyPrefix) {
			if f := dottedEnvoyFamily(plain); f != nil {
				found[name] = f
			}
		}
	}
	delete(found, "up") // it is read by itself
	clusters := map[string]bool{"": true}
	for _, f := range found {
		clusters[f.cluster] = clusters[f.cluster] || slices.Contains(wholeClusterStats, f.name)
	}
	for name, f := range found {
		if !clusters[f.cluster] {
			delete(found, name)
		}
	}
	// A counter of failures appears with the first, which must not wait for the next survey.
	present := map[*dialect]bool{}
	for _, f := range found {
		present[f.dialect] = true
	}
	for name, f := range families {
		if present[f.dialect] && f.kind == counter && !strings.HasSuffix(name, "_count") {
			found[name] = f
		}
	}
	return found
}

// Dotted spells a label as OpenTelemetry does, if it is one of OpenTelemetry's.
func Dotted(label string) string {
	switch first, _, _ := strings.Cut(label, "_"); first {
	case "http", "rpc", "db", "net", "peer", "server", "service", "error", "k8s":
		return strings.Replace(strings.ReplaceAll(label, "_", "."), "status.code", "status_code", 1)
	}
	return label
}

// Pattern is a regular expression that selects the family's metric. All dotted
// Envoy clusters share one, so that a query stays short.
func (f *Family) Pattern(name string) string {
	if f.cluster != "" {
		return envoyPrefix + ".+_" + f.name
	}
	return strings.ReplaceAll(name, ".", `\.`)
}

// BelongsToSystem is false for the metrics that any process may have.
func (f *Family) BelongsToSystem() bool { return f.dialect != &processDialect }

// IsCounted reports whether the family is not a gauge.
func (f *Family) IsCounted() bool { return f.kind != gauge }

// IsSumOrBucket reports whether the family is a histogram's sum or bucket, or a counter of time.
func (f *Family) IsSumOrBucket() bool { return f.kind == sumOrBucket }

func (f *Family) isBucket() bool { return strings.HasSuffix(f.name, "_bucket") }

// Parts returns the classic families of a histogram that is stored as a native
// one, or false if this is not the bare name of a histogram.
func Parts(name string) (count, sum, bucket *Family, ok bool) {
	name = strings.ReplaceAll(name, ".", "_")
	count, sum, bucket = families[name+"_count"], families[name+"_sum"], families[name+"_bucket"]
	return count, sum, bucket, count != nil && sum != nil && bucket != nil
}

// Unit is the length in seconds of 1 in the family's buckets, or 0 if they do not hold times.
func (f *Family) Unit() float64 {
	switch {
	case strings.HasPrefix(f.name, "demand_slots"):
		return 0
	case f.unit != 0:
		return f.unit
	case strings.Contains(f.name, "_milli"), strings.HasPrefix(f.name, "upstream_rq_time"):
		return milliseconds
	}
	return seconds
}

// CanBeSummed reports whether the family is of request telemetry that each
// instance reports for itself, which a server can add up.
func (f *Family) CanBeSummed() bool { return f.dialect.system != nil && f.dialect.name != serviceGraph }

// Sum is one way to add up a metric's series on the server.
type Sum struct {
	// Matchers narrow the series, and By are the labels to keep.
	Matchers []Matcher
	By       []string
	// OfServers means that it gives each instance's incoming side. Otherwise it gives edges.
	OfServers bool
	// Counting means that it gives the number of instances behind each sum.
	Counting bool
	// Gauge means that the series are added as they are, and not as rates.
	Gauge bool
	// OfResults means that it counts requests by their result, so that a new series can hold the first errors.
	OfResults bool
}

// Matcher is a condition on a label, in PromQL but for the label's spelling.
type Matcher struct{ Label, Condition string }

// Sums says how to add up the family. An edge is summed over the caller's
// instances, and a server is kept by instance. The buckets, which are most of
// the series, are read once: the caller's for edges, and the callee's for servers.
func (f *Family) Sums() (sums []Sum) {
	s := f.dialect.system
	if f.name == "started" || f.name == "member up" {
		return nil
	}
	timed := strings.HasPrefix(f.name, "time")
	counts := f.name == "requests" || f.name == "time_count" && s.counter == ""
	base := Sum{Gauge: f.name == "in flight", OfResults: counts, By: slices.Concat(nameLabels, workloadLabels, s.callee,
		[]string{"namespace", "kubernetes_namespace", "service_name", "service_namespace", "k8s_namespace_name", exported + "job"})}
	for _, label := range s.callee {
		if label == "service" || label == "namespace" {
			base.By = append(base.By, exported+label)
		}
	}
	// A native histogram has its count and its buckets under one name.
	if counts || f.name == "time" {
		base.By = append(base.By, s.results...)
	}
	if f.isBucket() {
		base.By = append(base.By, "le")
		// A third of Istio's buckets are under 1 ms or from 30 s up, and their neighbours stand for them well enough.
		if f.unit == milliseconds {
			base.Matchers = append(base.Matchers, Matcher{"le", fmt.Sprintf("!~%q", `0\.5|([3-9]\d{4}|\d{6,})(\.0)?|.*e\+0[5-9]`)})
		}
	}
	excluded := s.ignore
	if timed {
		excluded = slices.Concat(excluded, s.untimed)
	}
	for _, m := range excluded {
		base.Matchers = append(base.Matchers, Matcher{m.label, fmt.Sprintf("!~%q", m.pattern)})
	}
	where := func(sum Sum, operator string) Sum {
		if m := s.calleeWhen; m.label != "" {
			sum.Matchers = append(slices.Clip(sum.Matchers), Matcher{m.label, fmt.Sprintf("%s%q", operator, m.pattern)})
		}
		return sum
	}

	if s.side == atCaller {
		edges := base
		edges.By = slices.Concat(base.By, s.caller)
		if f.isBucket() {
			edges = where(edges, "!~")
		}
		sums = append(sums, edges)
		if counts {
			edges.By = slices.DeleteFunc(slices.Clone(edges.By), func(label string) bool { return slices.Contains(s.results, label) })
			edges.Counting = true
			sums = append(sums, edges)
		}
	}
	if s.side == atCallee || s.calleeWhen.label != "" {
		servers := where(base, "=~")
		servers.By, servers.OfServers = slices.Concat(base.By, targetLabels, []string{exported + "instance"}), true
		sums = append(sums, servers)
	}
	return sums
}
