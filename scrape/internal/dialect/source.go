package dialect

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// Source turns the pages of one source into readings, each with its steps
// since the one before.
type Source struct {
	// Name is the service of series that name none.
	Name measure.Name
	// Target holds the labels that Prometheus or a list has for the source.
	Target text.Labels
	// Relayed means that the series reached Prometheus by a push, or through a collector.
	Relayed bool

	instances     map[text.Labels]*instanceState
	notes         []string // of the last page that was all new
	manyInstances bool     // a page has held several instances
	// downJobs had an instance down on the last page. They are remembered, so that a job is
	// still reported when all of its instances are down.
	downJobs map[string]bool
	sentinel sentinelResources
}

// instanceState is what is kept of one instance's last page.
type instanceState struct {
	differ
	states  map[measure.EdgeKey]measure.State
	pushes  pushTracker
	stepped bool // it has had a step
}

// ReadText reads a page in a text format. Its errors continue a sentence that
// starts with the name of the source, apart from those of body itself.
func (s *Source) ReadText(body io.Reader, at time.Time) (*measure.Reading, error) {
	p := Page{seen: idSets.Get().(*idSet)}
	stats, err := text.Scan(body, &p)
	p.seen.release()
	if err != nil {
		return nil, err
	}
	r, ok := s.Read(&p, at)
	if !ok && p.awaitsFirstRequest() {
		r, ok = &measure.Reading{At: at, Notes: []string{noRequestsYetNote}}, true
	}
	if !ok {
		return nil, stats.WhyNothing()
	}
	r.Notes = append(stats.Notes(), r.Notes...)
	return r, nil
}

const noRequestsYetNote = "has OpenTelemetry's target_info and no request metrics yet; they appear with the first request"

// awaitsFirstRequest reports whether a page with nothing else for us is that of
// one OpenTelemetry service, which exports no instrument until it is used.
func (p *Page) awaitsFirstRequest() bool {
	return len(p.instances) == 1 && slices.ContainsFunc(p.instances[0].groups, func(g *group) bool { return g.get("target_info").exists() })
}

// Read runs the dialects. It reports whether the page had anything for us.
func (s *Source) Read(p *Page, at time.Time) (*measure.Reading, bool) {
	s.sentinel.fillIn(p)
	p.splitByOtherLabels()
	r := &measure.Reading{At: at}
	memories := make(map[text.Labels]*instanceState, len(p.instances))
	var identities, down []text.Labels
	for _, in := range p.instances {
		if slices.ContainsFunc(in.groups, func(g *group) bool { return g.sum("up") == known(0) }) && in.identity != "" {
			down = append(down, in.identity)
		}
		m := cmp.Or(s.instances[in.identity], new(instanceState))
		if process := s.readInstance(in, m, r); process != nil {
			memories[in.identity] = m
			r.Processes, identities = append(r.Processes, process), append(identities, in.identity)
		}
	}
	if len(r.Processes) == 0 && p.sentinel == nil {
		return nil, false
	}
	// The dialects did not read the unchanged instances, so their last notes are repeated.
	if slices.ContainsFunc(r.Processes, func(p *measure.Process) bool { return p.Unchanged }) {
		for _, note := range s.notes {
			r.Note(note)
		}
	} else {
		s.notes = r.Notes
	}
	r.Down = s.ofOurJobs(down, identities)
	s.instances, s.manyInstances = memories, s.manyInstances || len(r.Processes) > 1
	if s.manyInstances {
		for i, name := range NameInstances(identities) {
			r.Processes[i].Name = name
		}
	}
	return r, true
}

// ofOurJobs names the instances whose job has, or had on the last page, one that we read.
func (s *Source) ofOurJobs(instances, read []text.Labels) []string {
	if len(instances) == 0 && s.downJobs == nil {
		return nil
	}
	ours := map[string]bool{}
	for _, identity := range slices.AppendSeq(slices.Clip(read), maps.Keys(s.instances)) {
		ours[identity.Get("job")] = true
	}
	maps.Copy(ours, s.downJobs)
	instances = slices.DeleteFunc(instances, func(identity text.Labels) bool { return !ours[identity.Get("job")] })
	if s.downJobs = nil; len(instances) == 0 {
		return nil
	}
	s.downJobs = map[string]bool{}
	for _, identity := range instances {
		s.downJobs[identity.Get("job")] = true
	}
	return NameInstances(instances)
}

// readInstance returns nil for a process that has nothing of a known system.
func (s *Source) readInstance(in *instance, m *instanceState, r *measure.Reading) *measure.Process {
	slices.SortStableFunc(in.groups, compareGroups)
	process := &measure.Process{At: in.at, Address: safeCopy(withoutSecrets(in.identity.Get("instance")))}
	at := cmp.Or(in.at, r.At)
	pushed := in.at.IsZero() && s.isPushed(in)
	moved := pushed && m.pushes.gaugesMoved(in)
	if !m.at.IsZero() {
		change := m.subtract(in)
		stepped := true
		switch {
		case !in.at.IsZero() && in.at.Equal(m.at):
			return &measure.Process{Unchanged: true}
		case pushed:
			var skip bool
			if skip, stepped = m.pushes.observe(m.at, at, moved || !change.none()); skip {
				if !m.stepped && at.Sub(m.at) > 3*time.Second {
					r.Note(waitingNote)
				}
				return &measure.Process{Unchanged: true}
			}
		}
		process.Fell = change.restarted()
		if stepped && !process.Fell && at.After(m.at) {
			process.Seconds = at.Sub(m.at).Seconds()
			m.fillNewSeries(in, at)
			m.stepped = true
		}
	}
	if !in.read(s, process, m.states, r) {
		return nil
	}
	if m.remember(in, at); process.Fell {
		m.gone = nil
	}
	m.states = nil
	for i := range process.Edges {
		// Only other systems' guards are reconciled with their last state.
		if e := &process.Edges[i]; e.Rank == 0 && e.System != resilName {
			if m.states == nil {
				m.states = map[measure.EdgeKey]measure.State{}
			}
			m.states[e.EdgeKey] = e.State
		}
	}
	return process
}

func compareGroups(a, b *group) int {
	if a.dialect != b.dialect {
		return slices.Index(dialects, a.dialect) - slices.Index(dialects, b.dialect)
	}
	return cmp.Or(strings.Compare(a.caller.Service, b.caller.Service), strings.Compare(a.callee.Service, b.callee.Service))
}

func (in *instance) read(s *Source, process *measure.Process, before map[measure.EdgeKey]measure.State, r *measure.Reading) bool {
	out := output{reading: r, process: process, before: before, taken: map[[2]string]bool{}, servers: map[measure.ServerKey]int{}}
	process.Edges = make([]measure.Edge, 0, len(in.groups))
	service := in.service(s)
	for _, g := range in.groups {
		if self := g.self(); !g.thirdParty {
			self.Service, self.Namespace = cmp.Or(self.Service, service.Service), cmp.Or(self.Namespace, service.Namespace)
		}
		g.dialect.read(g, &out)
	}
	return out.recognised || len(process.Edges)+len(process.Servers) > 0
}
