package scrape

import (
	"errors"
	"fmt"
	"slices"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape/internal/measure"
)

// A row that takes three bytes in a recording takes a thousand in memory. So a
// snapshot's lists are measured before it is decoded, and may hold only as many
// rows as its length could if they were real.
const (
	maxFrameRows    = 200_000
	freeFrameRows   = 3 * maxSources
	leastRowBytes   = 60
	maxFrameNumbers = 25_000_000
)

var errTooManyRows = fmt.Errorf("a snapshot has more rows than pages can give: %s for an instance, and %s in all",
	show.Number(measure.MaxEdges), show.Number(maxFrameRows))

func checkShape(line []byte) error {
	var (
		rows, numbers, ignored int
		// open holds, for each list or object that is open, what its items count toward.
		open []*int
		key  []byte
	)
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '"':
			start := i + 1
			for i++; i < len(line) && line[i] != '"'; i++ {
				if line[i] == '\\' {
					i++
				}
			}
			key = line[start:min(i, len(line))]
		case '{':
			open = append(open, &ignored)
		case '[':
			switch string(key) {
			case "Calls", "RecentErrors":
				open = append(open, &ignored) // arrays of fixed size
			case "Bounds", "Buckets", "Holds":
				open = append(open, &numbers)
			default:
				open = append(open, &rows)
			}
			*open[len(open)-1]++
		case ',':
			if len(open) > 0 {
				*open[len(open)-1]++
			}
		case '}', ']':
			open = open[:max(len(open)-1, 0)]
		}
		if len(open) > 20 {
			return errors.New("a snapshot is nested too deeply")
		}
	}
	if rows > min(maxFrameRows, freeFrameRows+len(line)/leastRowBytes) || numbers > maxFrameNumbers {
		return errTooManyRows
	}
	return nil
}

// validate holds a frame to the limits of a page, and makes its texts safe to print, since
// a recording may come from anyone. The tracker does that for the names.
func (f *frame) validate() error {
	f.At = f.At.Local()
	named := make(map[string]bool, len(f.Sources))
	for _, source := range f.Sources {
		if named[source.Name] {
			return fmt.Errorf("a snapshot has the source %.80q twice", source.Name)
		}
		named[source.Name] = true
		for _, r := range source.Readings {
			if r == nil || slices.Contains(r.Processes, nil) {
				return errors.New("a reading is missing")
			}
			r.At = r.At.Local()
			for _, p := range r.Processes {
				if err := validateProcess(p); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func validateProcess(p *measure.Process) error {
	if !p.At.IsZero() {
		p.At = p.At.Local()
	}
	// A service graph gives each edge once for each of its ends.
	var views [2]int
	for i := range p.Edges {
		views[oneIf(p.Edges[i].AtCallee)]++
	}
	if max(views[0], views[1], len(p.Servers)) > measure.MaxEdges {
		return errTooManyRows
	}
	seen := make(map[measure.EdgeKey]bool, len(p.Edges))
	for i := range p.Edges {
		e := &p.Edges[i]
		if err := validateRow(e.Origin, e.Caller.Service, e.Dependency, e.Target.Service); err != nil {
			return err
		}
		if e.Rank == 0 && seen[e.EdgeKey] {
			return fmt.Errorf("a page has the dependency %.80q twice", e.Dependency)
		}
		if seen[e.EdgeKey] = true; e.Breaker != nil {
			e.Breaker.State = BreakerState(show.Text(string(e.Breaker.State)))
		}
		for i, o := range e.Overrides {
			e.Overrides[i] = Override{Setting: show.Text(o.Setting), Configured: show.Text(o.Configured), SecondsLeft: o.SecondsLeft}
		}
	}
	for _, s := range p.Servers {
		if err := validateRow(s.Origin, s.Name.Service); err != nil {
			return err
		}
	}
	return nil
}

func validateRow(origin measure.Origin, names ...string) error {
	if origin.Vantage < 0 || origin.Vantage >= measure.NumVantages {
		return errors.New("a row was counted at an unknown place")
	}
	// Making a name printable can treble it, and a dialect may add a word.
	if slices.ContainsFunc(names, func(name string) bool { return len(name) > 4*measure.MaxNameBytes }) {
		return fmt.Errorf("a name is over %d bytes long", measure.MaxNameBytes)
	}
	return nil
}
