package main

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tui"
)

func checkCommand() *cobra.Command {
	return reportCommand(&cobra.Command{
		Use:   "check [flags] SOURCE...",
		Short: "Watch for one window, and exit 1 on any alert",
		Long: `Read the sources for one window, and print a snapshot. The exit status is 0
when all is well, and 1 when there was an alert, even one that is gone by the
end. It is 2 when something could not be read, so that nothing is known to be
well: no source at all, no dependency and no service, or a part of the fleet.`,
		Example: `  resiltop check localhost:9101 || echo "not ready to ship"`,
	}, runCheck)
}

func runCheck(cmd *cobra.Command, sources *sourceFlags, args []string, asJSON bool) error {
	analyzer, seen := diagnose.NewAnalyzer(), newAlertHistory()
	if err := sources.observe(cmd.Context(), args, func(s *scrape.Snapshot) { seen.add(analyzer.Observe(s)) }); err != nil {
		return err
	}
	var from time.Time
	if sources.config.Prometheus != "" {
		// The history before the window is read only for its baselines.
		from = seen.last.At.Add(-sources.config.Window)
	}
	result := seen.after(from)
	if err := result.write(cmd.OutOrStdout(), asJSON); err != nil {
		return err
	}
	return result.verdict()
}

// alertHistory remembers when each alert, and each thing left unread, was last in a report.
type alertHistory struct {
	last   *diagnose.Report
	alerts map[alertKey]seenAlert
	unread map[string]time.Time
}

type alertKey struct {
	kind, source string
	edge         diagnose.Edge
}

type seenAlert struct {
	diagnose.Alert
	at time.Time
}

func newAlertHistory() *alertHistory {
	return &alertHistory{alerts: map[alertKey]seenAlert{}, unread: map[string]time.Time{}}
}

func (s *alertHistory) add(r *diagnose.Report) {
	s.last = r
	for _, a := range r.Alerts {
		key := alertKey{a.Kind, a.Source, a.Edge}
		// An alert is mildest just before it ends, so its worst message is the one that is kept.
		if worst := s.alerts[key]; worst.Since.Equal(a.Since) && worst.Severity.Rank() >= a.Severity.Rank() {
			a = worst.Alert
		}
		s.alerts[key] = seenAlert{a, r.At}
	}
	for _, what := range r.Unread {
		s.unread[what] = r.At
	}
}

// after gives the last report, plus the alerts and the unread parts of all reports after a moment.
func (s *alertHistory) after(from time.Time) checkResult {
	c := checkResult{Report: *s.last, Ended: []diagnose.Alert{}}
	for _, a := range s.alerts {
		if a.at.After(from) && a.at.Before(c.At) && !c.stillSuffers(a.Edge) {
			c.Ended = append(c.Ended, a.Alert)
		}
	}
	slices.SortFunc(c.Ended, func(a, b diagnose.Alert) int {
		return cmp.Or(a.Since.Compare(b.Since), a.Compare(b.Edge), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Source, b.Source))
	})
	c.Unread = nil
	for what, at := range s.unread {
		if at.After(from) {
			c.Unread = append(c.Unread, what)
		}
	}
	slices.Sort(c.Unread)
	return c
}

// checkResult is what check prints and judges.
type checkResult struct {
	diagnose.Report
	// Ended holds the alerts that were gone by the end, oldest first.
	Ended []diagnose.Alert `json:"ended_alerts"`
}

// stillSuffers reports an edge, or a service, whose alert has not ended but is now part of one that is listed.
func (c *checkResult) stillSuffers(e diagnose.Edge) bool {
	listed := func(cause string) bool {
		return cause != "" && slices.ContainsFunc(c.Alerts, func(a diagnose.Alert) bool { return a.Cause == cause && a.Edge != e && !a.Easing })
	}
	return slices.ContainsFunc(c.Dependencies, func(d diagnose.Dependency) bool { return d.Edge == e && listed(d.Cause) }) ||
		e.Dependency == "" && slices.ContainsFunc(c.Services, func(s diagnose.Service) bool { return s.Name == e.Caller && listed(s.Cause) })
}

func (c *checkResult) write(w io.Writer, asJSON bool) error {
	if asJSON {
		return cli.WriteJSON(w, c)
	}
	return tui.WriteReport(w, &c.Report, c.Ended...)
}

func (c *checkResult) verdict() error {
	switch {
	case len(c.Unread) > 0:
		return errors.New("not everything was read, so nothing is known to be well:\n  " + strings.Join(c.Unread, "\n  "))
	case c.Blank():
		return errors.New("no source shows a dependency or a service, so nothing is known to be well")
	case len(c.Alerts)+len(c.Ended) > 0:
		return cli.ErrFinding
	case c.Unjudged():
		return errors.New("no source shows a rate, a breaker or a pool, so nothing is known to be well; rates take two reads of a live source")
	}
	return nil
}
