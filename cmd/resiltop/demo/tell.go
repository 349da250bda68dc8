package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/tui"
)

// Tell plays the story once as plain lines: each scene's caption, and the
// report at its end. It applies the remedies itself.
func Tell(ctx context.Context, d *Demo, w io.Writer) error {
	const sceneTime = 6 * time.Second // one whole window
	story, analyzer := NewStory(d, Pace{Scene: sceneTime, Tuning: time.Hour}), diagnose.NewAnalyzer()
	if err := announce(w, 0); err != nil {
		return err
	}
	for {
		snapshot, err := d.Feed.Next(ctx)
		if err != nil {
			return err
		}
		report, scene, phase := analyzer.Observe(snapshot), story.scene, story.phase
		story.Observe(report)
		switch {
		case story.Err() != nil:
			return story.Err()
		case story.scene != scene:
			if err := tui.WriteReport(w, report); err != nil || story.scene == 0 {
				return err
			}
		case phase == recovering && story.phase == playing:
			if err := announce(w, scene); err != nil {
				return err
			}
		case story.phase == playing && scenes[scene].remedy != "" && story.lasted >= sceneTime+3*scenes[scene].rush:
			if err := errors.Join(tui.WriteReport(w, report), story.applySuggestion(ctx, w)); err != nil {
				return err
			}
		}
	}
}

func announce(w io.Writer, scene int) error {
	if scene > 0 {
		fmt.Fprintln(w)
	}
	_, err := fmt.Fprintf(w, "== Scene %d of %d, %s: %s\n\n", scene+1, len(scenes), scenes[scene].Name, scenes[scene].Caption)
	return err
}

func (s *Story) applySuggestion(ctx context.Context, w io.Writer) error {
	defer s.enter(tuned)
	row, setting, value := s.tunedRow(), scenes[s.scene].remedy, "true"
	switch {
	case setting == sizeSetting && row != nil && row.Sizing != nil && row.Sizing.Suggested.IsKnown():
		value = strconv.Itoa(int(row.Sizing.Suggested.Or(0)))
		fmt.Fprintf(w, "\n== Applying the suggested size, %s, with no restart.\n\n", value)
	case setting != sizeSetting && adviceOn(row, setting):
		fmt.Fprintf(w, "\n== Turning on %s, as advised, with no restart.\n\n", setting)
	default:
		fmt.Fprint(w, "\n== resiltop has nothing to suggest, so the pool stays as it is.\n\n")
		return nil
	}
	change := resiladmin.Change{Dependency: row.Dependency, Set: map[string]string{setting: value}}
	_, err := s.demo.Client.Apply(ctx, row.PerInstance[0].Source, change)
	return err
}
