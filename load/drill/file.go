package drill

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// record is a drill's line in a run file. The first has the result with every
// drill still to run, and each later one replaces one drill.
type record struct {
	Planned  *Result   `json:"planned,omitempty"`
	Index    int       `json:"index,omitempty"`
	Done     *Drill    `json:"done,omitempty"`
	Timeline *timeline `json:"timeline,omitempty"`
}

// Read gives the result again from the records of a run file.
func Read(records []json.RawMessage) (*Result, error) {
	var result *Result
	for _, raw := range records {
		var r record
		if err := json.Unmarshal(raw, &r); err != nil {
			return nil, fmt.Errorf("a drill in the run file is damaged: %w", err)
		}
		switch {
		case r.Planned != nil:
			result = r.Planned
		case r.Done == nil:
		case result == nil || r.Index < 0 || r.Index >= len(result.Drills):
			return nil, errors.New("the run file has lost the line that lists its drills")
		default:
			r.Done.timeline = r.Timeline
			result.put(r.Index, *r.Done)
		}
	}
	if result == nil {
		return nil, errors.New("the run file is of a drill that ended before its first fault")
	}
	if len(result.Drills) == 0 || slices.ContainsFunc(result.Drills, func(d Drill) bool { return !slices.Contains(allFaults, d.Fault) }) {
		return nil, errors.New("the run file's list of drills is damaged")
	}
	return result, nil
}
