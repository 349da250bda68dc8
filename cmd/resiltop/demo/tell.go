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
// report at its end. It applies the suggested pool size itself.
func Tell(ctx context.Context, d *Demo, w io.Writer) error {
	const sceneTime = 6 * time.Second // one whole window
	story, analyzer := NewStory(d, Pace{Scene: sceneTime, Tuning: time.Hour}), diagnose.NewAnalyzer()
	announce(w, 0)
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
			announce(w, scene)
		case story.phase == playing && scenes[scene].tunable && story.lasted >= sceneTime:
			if err := errors.Join(tui.WriteReport(w, report), story.applySuggestion(ctx, w)); err != nil {
				return err
			}
		}
	}
}

func announce(w io.Writer, scene int) {
	if scene > 0 {
		fmt.Fprintln(w)
	}
	fmt.Fprintf(w, "== Scene %d of %d, %s: %s\n\n", scene+1, len(scenes), scenes[scene].Name, scenes[scene].Caption)
}

func (s *Story) applySuggestion(ctx context.Context, w io.Writer) error {
	defer s.enter(tuned)
	row := s.smallPool()
	if row == nil || row.Sizing == nil || !row.Sizing.Suggested.IsKnown() {
		fmt.Fprint(w, "\n== resiltop has no size to suggest, so the pool stays as it is.\n\n")
		return nil
	}
	size := strconv.Itoa(int(row.Sizing.Suggested.Or(0)))
	fmt.Fprintf(w, "\n== Applying the suggested size, %s, with no restart.\n\n", size)
	change := resiladmin.Change{Dependency: row.Dependency, Set: map[string]string{"bulkhead.size": size}}
	_, err := s.demo.Client.Apply(ctx, row.PerInstance[0].Source, change)
	return err
}
