package dialect

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// Limits on one page. They bound the memory that a broken source can take.
const (
	maxSeries = 500_000 // of known metrics
	maxGroups = 5 * measure.MaxEdges
)

var (
	errTooManyNames = fmt.Errorf("%w of %s series or %s dependencies for a page; look for a label with unbounded values",
		text.ErrOverLimit, show.Number(maxSeries), show.Number(measure.MaxEdges))
	errLongName = fmt.Errorf("a name in it is over %d bytes long", measure.MaxNameBytes)
	errRepeated = errors.New("it repeats an earlier series")
)

// Page sorts the series of known metrics by instance and subject. Its zero value is empty.
type Page struct {
	instances      []*instance
	byIdentity     map[text.Labels]*instance
	series, groups int

	// wanted is the family that the scanner last asked for.
	wanted *Family
	// others are the families whose names hold a cluster's or an application's name.
	others map[string]*Family
	// seen keeps two scrapes that were saved to one file from adding up.
	seen *idSet
	// sentinel marks a page of Sentinel's Java exporter, which is empty when nothing is called.
	sentinel *Family
	// summed marks sums over instances, where one job can hold several services.
	summed bool

	// last is where the last sample went. A histogram's buckets follow it there.
	last struct {
		family   *Family
		given    text.Labels
		labels   text.Labels
		instance *instance
		key      groupKey
		group    *group
		metric   *metric
	}
}

// instance holds the series of one process.
type instance struct {
	identity text.Labels
	at       time.Time // of its newest sample, if the page gives times
	groups   []*group
	index    map[groupKey]*group
}

type groupKey struct {
	dialect *dialect
	subject
}

// Len counts the page's series.
func (p *Page) Len() int { return p.series }

// Help implements [text.Page].
func (p *Page) Help(line []byte) {
	if name, found := bytes.CutSuffix(line, []byte(" sentinel_metrics")); found {
		p.sentinel = SentinelJava(string(name))
		p.remember(name, p.sentinel)
	}
}

func (p *Page) remember(name []byte, f *Family) {
	if p.others == nil {
		p.others = map[string]*Family{}
	}
	if len(p.others) < maxSeries {
		p.others[string(name)] = f
	}
}

// Wants implements [text.Page].
func (p *Page) Wants(name []byte) bool {
	if p.wanted = families[string(name)]; p.wanted != nil {
		return true
	}
	if p.wanted = p.others[string(name)]; p.wanted == nil && len(name) > len(envoyPrefix) && string(name[:len(envoyPrefix)]) == envoyPrefix {
		if p.wanted = dottedEnvoyFamily(string(name)); p.wanted != nil {
			p.remember(name, p.wanted)
		}
	}
	return p.wanted != nil
}

// Add implements [text.Page].
func (p *Page) Add(s text.Sample) error {
	if !p.seen.add(p.wanted.id(&s)) {
		return errRepeated
	}
	return p.AddTo(p.wanted, s)
}

// AddTo adds a sample of a family.
func (p *Page) AddTo(f *Family, s text.Sample) error {
	last := &p.last
	if f != last.family || s.Labels != last.given {
		labels := restoreExported(s.Labels)
		subject, ours := f.dialect.subject(labels)
		if !ours {
			return nil
		}
		subject.caller.Service, subject.callee.Service = cmp.Or(subject.caller.Service, f.application), subject.callee.Service+f.cluster
		identity := identityOf(labels, f.dialect)
		if p.summed {
			identity += labels.Where(func(name, _ string) bool {
				return namesService(name) && identity.Get(name) == "" && !f.dialect.hasLabel(name)
			})
		}
		in := p.instance(identity)
		if key := (groupKey{f.dialect, subject}); in != last.instance || key != last.key {
			g, err := p.group(in, key)
			if err != nil {
				return err
			}
			last.instance, last.key, last.group = in, key, g
		}
		m := last.group.metric(f)
		// A metric mostly has as many series for one subject as for the one before.
		if m.samples == nil && f == last.family {
			m.samples = make([]sample, 0, min(len(last.metric.samples), 128))
		}
		last.family, last.given, last.labels, last.metric = f, s.Labels, labels, m
	}
	if p.series++; p.series > maxSeries {
		return errTooManyNames
	}
	if f.kind == perSecond {
		p.sentinel = f
	} else if s.At.After(last.instance.at) {
		last.instance.at = s.At
	}
	if f.unit != 0 {
		if s.Bound *= f.unit; !strings.HasSuffix(f.name, "_bucket") && f.kind != counter {
			s.Value *= f.unit
		}
	}
	last.metric.samples = append(last.metric.samples, sample{last.labels, f.id(&s), s.Bound, s.Value, s.Value})
	return nil
}

// id makes each second of a per-second metric a series of its own.
func (f *Family) id(s *text.Sample) uint64 {
	if f.kind == perSecond {
		return s.ID + uint64(s.At.UnixMilli())
	}
	return s.ID
}

func (p *Page) instance(identity text.Labels) *instance {
	if in := p.last.instance; in != nil && in.identity == identity {
		return in
	}
	in := p.byIdentity[identity]
	if in == nil {
		if p.byIdentity == nil {
			p.byIdentity = map[text.Labels]*instance{}
		}
		in = &instance{identity: identity, index: map[groupKey]*group{}}
		p.instances, p.byIdentity[identity] = append(p.instances, in), in
	}
	return in
}

func (p *Page) group(in *instance, raw groupKey) (*group, error) {
	if g := in.index[raw]; g != nil {
		return g, nil
	}
	safe := raw
	for _, name := range []*string{&safe.caller.Service, &safe.caller.Namespace, &safe.callee.Service, &safe.callee.Namespace} {
		if len(*name) > measure.MaxNameBytes {
			return nil, errLongName
		}
		*name = safeCopy(*name)
	}
	g := in.index[safe]
	if g == nil {
		g = &group{subject: safe.subject, dialect: raw.dialect}
		in.groups = append(in.groups, g)
		if p.groups++; p.groups > maxGroups || len(in.groups) > measure.MaxEdges {
			return nil, errTooManyNames
		}
	}
	in.index[raw], in.index[safe] = g, g
	return g, nil
}
