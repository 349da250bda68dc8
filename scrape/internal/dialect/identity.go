package dialect

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

var (
	// podLabels name one instance, best first.
	podLabels = []string{"instance", "service_instance_id", "pod", "kubernetes_pod_name", "k8s_pod_name"}
	// targetLabels say where a series comes from.
	targetLabels = slices.Concat([]string{"job"}, podLabels, []string{"namespace", "kubernetes_namespace", "cluster", "region", "datacenter", "env", "environment"})
	// identityLabels tell instances apart, and stand in an identity in this order.
	identityLabels = slices.Concat(targetLabels, []string{relayLabel})
)

// The first of nameLabels that a target has names its service.
var (
	appLabels  = []string{"application", "app", "app_kubernetes_io_name"}
	nameLabels = slices.Concat(appLabels, []string{"service", "job"})
)

// relayLabel keeps the instance of a collector or a gateway that passed a series on.
const relayLabel = "relayed_by"

// ServiceOf names a service by the labels that Prometheus gives its target.
func ServiceOf(target text.Labels) measure.Name {
	return measure.Name{Service: safeCopy(target.Get(nameLabels...)), Namespace: safeCopy(target.Get("namespace", "kubernetes_namespace"))}
}

// Place returns the labels that tell a series' instance from others.
func (f *Family) Place(l text.Labels) text.Labels { return identityOf(restoreExported(l), f.dialect) }

// identityOf is empty for the series of a process's own page. A namespace
// alone is a tag, and no sign of a page that holds several instances.
func identityOf(l text.Labels, d *dialect) text.Labels {
	if !strings.Contains(string(l), `instance`) && !strings.Contains(string(l), `job="`) && !strings.Contains(string(l), `pod`) {
		return ""
	}
	var values [16]string // by position in identityLabels
	for name, value := range l.All() {
		if i := slices.Index(identityLabels, name); i >= 0 && !d.hasLabel(name) {
			values[i] = value
		}
	}
	get := func(name string) string { return values[slices.Index(identityLabels, name)] }
	job, instance := get("job"), get("instance")
	// A resource's attributes are on target_info alone, which must stay with its series.
	if job+instance == "" && (d == &processDialect || !slices.ContainsFunc(podLabels, func(name string) bool { return get(name) != "" })) {
		return ""
	}
	var identity []byte
	for i, name := range identityLabels {
		repeatsInstance := instance != "" && (name == "service_instance_id" || name == "k8s_pod_name")
		if values[i] != "" && !repeatsInstance {
			identity = text.AppendLabel(identity, name, values[i])
		}
	}
	return text.Labels(identity)
}

const exported = "exported_"

// restoreExported gives labels back as the page had them. Where a target has a label of the
// same name as the page, Prometheus renames the page's to exported_NAME. An exported_job shows
// that the target only passes on the series of others, so its own labels are dropped.
func restoreExported(l text.Labels) text.Labels {
	if !strings.Contains(string(l), exported) {
		return l
	}
	relayed := l.Get(exported+"job") != ""
	var restored []byte
	for name, value := range l.All() {
		switch {
		case name == "instance" && (relayed || l.Get(exported+name) != ""):
			restored = text.AppendLabel(restored, relayLabel, value)
		case l.Get(exported+name) != "":
		case relayed && slices.Contains([]string{"job", "pod", "kubernetes_pod_name", "namespace", "kubernetes_namespace", "app", "app_kubernetes_io_name", "service"}, name):
		default:
			restored = text.AppendLabel(restored, cmp.Or(strings.TrimPrefix(name, exported), name), value)
		}
	}
	return text.Labels(restored)
}

// splitByOtherLabels splits an instance whose series all have some unknown label, with
// different values. The label must be on a guard's series: request telemetry has too many
// labels of its own to tell.
func (p *Page) splitByOtherLabels() {
	var split []*instance
	for _, in := range p.instances {
		others := in.otherLabels()
		if len(others) == 0 {
			split = append(split, in)
			continue
		}
		var parts Page
		for _, g := range in.groups {
			for _, m := range g.metrics {
				for _, s := range m.samples {
					part := parts.instance(in.identity + s.labels.Where(func(name, _ string) bool { return slices.Contains(others, name) }))
					part.at = in.at
					if to, err := parts.group(part, groupKey{g.dialect, g.subject}); err == nil {
						to.metric(m.family).samples = append(to.metric(m.family).samples, s)
					}
				}
			}
		}
		split = append(split, parts.instances...)
	}
	p.instances = split
}

func (in *instance) otherLabels() (varying []string) {
	i := slices.IndexFunc(in.groups, func(g *group) bool { return g.dialect.system == nil && g.dialect != &processDialect })
	if in.identity == "" || i < 0 {
		return nil
	}
	for name, first := range in.groups[i].metrics[0].samples[0].labels.All() {
		if name == "le" || name == "quantile" || in.groups[i].dialect.hasLabel(name) || in.identity.Get(name) != "" {
			continue
		}
		varies, everywhere := false, true
		for l := range in.labelSets {
			value := l.Get(name)
			if varies, everywhere = varies || value != first, value != ""; !everywhere {
				break
			}
		}
		if varies && everywhere {
			varying = append(varying, name)
		}
	}
	return varying
}

func (in *instance) labelSets(yield func(text.Labels) bool) {
	for _, g := range in.groups {
		for _, m := range g.metrics {
			for i, s := range m.samples {
				if (i == 0 || s.labels != m.samples[i-1].labels) && !yield(s.labels) {
					return
				}
			}
		}
	}
}

// NameInstances gives each set of labels a name: "job/instance", and where that
// is not enough, the labels that differ.
func NameInstances(all []text.Labels) []string {
	names, sharing := make([]string, len(all)), map[string][]int{}
	for i, l := range all {
		names[i] = strings.Trim(l.Get("job")+"/"+withoutSecrets(l.Get(podLabels...)), "/")
		sharing[names[i]] = append(sharing[names[i]], i)
	}
	for _, same := range sharing {
		if len(same) == 1 {
			continue
		}
		for _, i := range same {
			other := all[same[0]]
			if i == same[0] {
				other = all[same[1]]
			}
			differs := func(name, value string) bool {
				return other.Get(name) != value || len(same) < 100 && slices.ContainsFunc(same, func(j int) bool { return all[j].Get(name) != value })
			}
			if more := strings.TrimSuffix(string(all[i].Where(differs)), ","); more != "" {
				names[i] += "{" + more + "}"
			}
		}
	}
	for i, name := range names {
		names[i] = safeCopy(name[:min(len(name), measure.MaxNameBytes)])
	}
	return names
}

// withoutSecrets is for the instances that are URLs.
func withoutSecrets(instance string) string {
	if !strings.ContainsAny(instance, "@?") {
		return instance
	}
	if u, err := url.Parse(instance); err == nil && u.Host != "" {
		return u.Scheme + "://" + u.Host + u.Path
	}
	instance, _, _ = strings.Cut(instance, "?")
	return instance[strings.LastIndexByte(instance, '@')+1:]
}

// service names the process, for the series that do not. It prefers the name that its other
// series agree on, then OpenTelemetry's resource, then the labels of its target.
func (in *instance) service(source *Source) measure.Name {
	var agreed, resource measure.Name
	var placed text.Labels // of a series, with what it has of its target's labels
	disagree, otel := false, false
	for _, g := range in.groups {
		if self := *g.self(); self.Service != "" && !g.thirdParty {
			disagree = disagree || agreed.Service != "" && agreed.Service != self.Service
			agreed = measure.Name{Service: self.Service, Namespace: cmp.Or(agreed.Namespace, self.Namespace)}
		}
		info := g.get("target_info")
		for l := range info.each {
			resource = resourceName(l)
		}
		otel = otel || info.exists() || strings.HasPrefix(g.dialect.name, "OpenTelemetry")
		if in.identity != "" && placed == "" {
			placed = g.metrics[0].samples[0].labels.Where(func(name, _ string) bool { return !g.dialect.hasLabel(name) })
		}
	}
	if disagree {
		agreed = measure.Name{}
	}
	target := ServiceOf(placed)
	if placed.Get("job") == "" && (target.Service == "" || source.Target != "") {
		placed, target = source.Target, measure.Name{Service: source.Name.Service, Namespace: cmp.Or(target.Namespace, source.Name.Namespace)}
	}
	// OpenTelemetry writes a service's namespace and name into the job.
	if job := placed.Get("job"); otel && (job == target.Service || source.Relayed && job != "") {
		target.Service = safeCopy(job)
		if namespace, name, found := strings.Cut(job, "/"); found {
			target = measure.Name{Service: safeCopy(name), Namespace: safeCopy(namespace)}
		}
	}
	// Linkerd's one job holds every pod, so the workload names the service.
	if slices.ContainsFunc(in.groups, func(g *group) bool { return g.dialect.name == "Linkerd" }) {
		labels := cmp.Or(placed, in.groups[0].metrics[0].samples[0].labels)
		target.Service = cmp.Or(safeCopy(labels.Get(slices.Concat(appLabels, workloadLabels)...)), target.Service)
	}
	return measure.Name{
		Service:   cmp.Or(agreed.Service, resource.Service, target.Service),
		Namespace: cmp.Or(agreed.Namespace, resource.Namespace, target.Namespace),
	}
}

var workloadLabels = []string{"deployment", "statefulset", "daemonset"}

// resourceName reads OpenTelemetry's resource attributes.
func resourceName(l text.Labels) measure.Name {
	name := measure.Name{Service: safeCopy(l.Get("service_name")), Namespace: safeCopy(l.Get("k8s_namespace_name", "service_namespace"))}
	if strings.HasPrefix(name.Service, "unknown_service") {
		name.Service = ""
	}
	return name
}
