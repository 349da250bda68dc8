// Package doctor finds settings that are likely to make an incident worse.
package doctor

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/resil/resilyaml"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning/connections"
)

// Guard names one caller's guard of one dependency.
type Guard struct{ Caller, Dependency string }

func (g Guard) String() string {
	if g.Caller == "" || g.Dependency == "" {
		return g.Caller + g.Dependency
	}
	return g.Caller + " -> " + g.Dependency
}

// Finding is a setting that is likely to make an incident worse.
type Finding struct {
	Rule string
	// Caller is empty when a file does not name its service or the finding is
	// about a database, and Dependency when it is about a whole service.
	Guard
	// Message gives the evidence, and Fix what to do.
	Message, Fix string
	// Where lists the sources, or the files and lines, that have the fault.
	Where []string

	live bool
}

// MarshalJSON writes a name that is not known as null.
func (f Finding) MarshalJSON() ([]byte, error) {
	orNull := func(name string) *string {
		if name == "" {
			return nil
		}
		return &name
	}
	return json.Marshal(struct {
		Rule       string   `json:"rule"`
		Caller     *string  `json:"caller"`
		Dependency *string  `json:"dependency"`
		Message    string   `json:"message"`
		Fix        string   `json:"fix"`
		Where      []string `json:"where"`
	}{f.Rule, orNull(f.Caller), orNull(f.Dependency), f.Message, f.Fix, f.Where})
}

// Diagnosis is the doctor's result.
type Diagnosis struct {
	Findings []Finding `json:"findings"`
	// Examined counts the guards, one for each instance or file.
	Examined int `json:"examined"`
	// Notes say what could not be examined.
	Notes []string `json:"notes"`
}

// Examine applies the rules to policy files and a snapshot together. The snapshot may be nil.
// It fails only on a limit that applies to no pool.
func Examine(files []*resilyaml.File, snapshot *scrape.Snapshot, limits connections.Limits) (Diagnosis, error) {
	d := Diagnosis{Findings: []Finding{}, Notes: []string{}}
	var guards []*examined
	for _, file := range files {
		guards = append(guards, guardsInFile(file)...)
		for _, note := range file.Notes {
			d.Notes = append(d.Notes, file.Path+": "+note)
		}
	}
	snapshot = cmp.Or(snapshot, new(scrape.Snapshot))
	live := liveGuards(snapshot)
	d.Notes = append(d.Notes, unexaminedNotes(live)...)
	guards = append(guards, live...)
	linkGuards(guards)
	d.Examined = len(guards)
	for _, p := range guards {
		for _, rule := range rules {
			d.record(rule, p)
		}
	}
	err := d.addUpPools(guards, snapshot, limits)
	slices.SortStableFunc(d.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Dependency, b.Dependency))
	})
	return d, err
}

// record gives one finding for a fault that several instances share.
func (d *Diagnosis) record(rule rule, p *examined) {
	if rule.wholeService && p != p.neighbours[0] {
		return
	}
	evidence, fix := rule.check(p)
	if evidence == "" {
		return
	}
	if p.spring != nil {
		fix = cmp.Or(rule.springFix, fix)
	}
	found := Finding{Rule: rule.name, Guard: p.Guard, Message: evidence, Fix: fix, Where: []string{p.where}}
	if rule.wholeService {
		found.Dependency = ""
	}
	for i := range d.Findings {
		earlier := &d.Findings[i]
		if p.live && earlier.live && earlier.Rule == found.Rule && earlier.Guard == found.Guard {
			earlier.Where = append(earlier.Where, p.where)
			return
		}
	}
	found.live = p.live
	d.Findings = append(d.Findings, found)
}

// unexaminedNotes says which rules could not be applied, so that "no findings" promises no more than was seen.
func unexaminedNotes(guards []*examined) []string {
	var noSettings, noTraffic, injected []string
	for _, p := range guards {
		if !p.hasPolicy {
			noSettings = append(noSettings, p.String())
		} else if p.injected {
			injected = append(injected, p.String())
		} else if p.seen.Arrivals.Or(0) == 0 {
			noTraffic = append(noTraffic, p.String())
		}
	}
	var notes []string
	if len(noSettings) > 0 {
		notes = append(notes, "no settings are exported for "+firstFew(noSettings)+", so only pools were examined; give the policy file or application.yml too")
	}
	if len(injected) > 0 {
		notes = append(notes, "a fault is injected into "+firstFew(injected)+", so the rules that need traffic were left out")
	}
	if len(noTraffic) > 0 {
		notes = append(notes, "no calls were seen on "+firstFew(noTraffic)+", so the rules that need traffic were left out; try a longer --window")
	}
	return notes
}

func firstFew(names []string) string { return show.List(slices.Compact(names), 3) }
