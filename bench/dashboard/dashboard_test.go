//go:build linux

// Package dashboard measures the time from a key press to the redraw, on a
// pseudo-terminal, beside the table component of Bubbles showing as many rows.
package dashboard

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"charm.land/bubbles/v2/table"
	tea "charm.land/bubbletea/v2"

	"github.com/resiltop/resiltop/internal/testterm"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tui"
)

const (
	width, height = 160, 50
	guards        = 10
	// snapshots fills the charts' history.
	snapshots = 125
	// keyGap is that of a key held down.
	keyGap = 30 * time.Millisecond
)

// fleet is a feed in which every second breaker is open. It falls silent after
// its snapshots, so that whatever is drawn then is the answer to a key.
type fleet struct {
	rows, sent int
	drained    chan struct{}
}

func (f *fleet) Next(ctx context.Context) (*scrape.Snapshot, error) {
	if f.sent++; f.sent > snapshots {
		close(f.drained)
		<-ctx.Done()
		return nil, ctx.Err()
	}
	s := &scrape.Snapshot{At: time.Unix(1_800_000_000+int64(f.sent), 0)}
	policy := resil.Policy{Retry: resil.Retry{Attempts: 3}, Breaker: resil.Breaker{FailureRate: 0.5}, Bulkhead: resil.Bulkhead{Size: 40}}.WithDefaults()
	for i := range f.rows {
		caller, dependency := fmt.Sprintf("service-%03d", i/guards), fmt.Sprintf("store-%d", i)
		if i%guards == 0 {
			s.Sources = append(s.Sources, scrape.SourceStatus{Source: caller, Up: true, LastRead: s.At})
		}
		rate := float64(100 + (i*37+f.sent*11)%400)
		in := scrape.Instance{
			Source: caller, At: s.At, Policy: &policy, InFlight: scrape.Known(rate / 20),
			Breaker:  &scrape.Breaker{State: []scrape.BreakerState{scrape.Closed, scrape.Opened}[i%2], StateSeconds: scrape.Known(60)},
			Bulkhead: &scrape.Bulkhead{Size: scrape.Known(40), InUse: scrape.Known(rate / 20)},
			Window:   counts(rate, 5), Step: counts(rate, 1),
		}
		s.Edges = append(s.Edges, scrape.Edge{Caller: caller, Dependency: dependency, Target: dependency, Instances: []scrape.Instance{in}})
	}
	return s, nil
}

func (*fleet) Close() error { return nil }

var bounds = []float64{0.04, 0.06, 0.2}

func counts(rate, seconds float64) scrape.Counts {
	n := rate * seconds
	c := scrape.Counts{Seconds: seconds, Arrivals: scrape.Known(n), FirstAttempts: scrape.Known(n), Retries: scrape.Known(0), BusySeconds: scrape.Known(n / 20)}
	c.Calls[scrape.Success] = scrape.Known(n)
	c.SlotTime = scrape.Histogram{Count: scrape.Known(n), Sum: scrape.Known(n / 20), Bounds: bounds, Buckets: []float64{n / 4, n / 2, n / 4}}
	return c
}

// terminal notes when a program last wrote.
type terminal struct {
	pty, tty *os.File
	mu       sync.Mutex
	wrote    time.Time
}

func start(b *testing.B, program func(context.Context, *os.File) error) *terminal {
	b.Setenv("TERM", "xterm-256color")
	t := new(terminal)
	t.pty, t.tty = testterm.Open(b, width, height)
	var running sync.WaitGroup
	running.Go(func() {
		defer t.tty.Close()
		if err := program(b.Context(), t.tty); err != nil && b.Context().Err() == nil {
			b.Error(err)
		}
	})
	running.Go(func() {
		for buffer := make([]byte, 1<<16); ; {
			if _, err := t.pty.Read(buffer); err != nil {
				return
			}
			t.mu.Lock()
			t.wrote = time.Now()
			t.mu.Unlock()
		}
	})
	b.Cleanup(running.Wait)
	return t
}

// press gives the time from a key to the last byte of the redraw.
func (t *terminal) press(b *testing.B, key string) time.Duration {
	pressed := time.Now()
	if _, err := t.pty.WriteString(key); err != nil {
		b.Fatal(err)
	}
	for range 100 {
		time.Sleep(keyGap)
		t.mu.Lock()
		wrote := t.wrote
		t.mu.Unlock()
		if wrote.After(pressed) {
			return wrote.Sub(pressed)
		}
	}
	b.Fatalf("nothing was drawn after %q", key)
	return 0
}

func (t *terminal) measure(b *testing.B, keys ...string) {
	time.Sleep(300 * time.Millisecond)
	var took []time.Duration
	for b.Loop() {
		took = append(took, t.press(b, keys[len(took)%len(keys)]))
	}
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(took[len(took)*95/100].Seconds()*1000, "p95-ms")
	b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-ms")
}

func BenchmarkKeyToRedraw(b *testing.B) {
	for _, rows := range []int{200, 2000} {
		b.Run(fmt.Sprint(rows, "_rows"), func(b *testing.B) {
			feed := &fleet{rows: rows, drained: make(chan struct{})}
			t := start(b, func(ctx context.Context, tty *os.File) error {
				return tui.Run(ctx, tui.Options{Feed: feed, Terminal: tui.Terminal{Input: tty, Output: tty}})
			})
			<-feed.drained
			runtime.GC()
			b.Run("down", func(b *testing.B) { t.measure(b, "j") })
			b.Run("first_and_last", func(b *testing.B) { t.measure(b, "G", "g") })
			b.Run("sort", func(b *testing.B) { t.measure(b, "s") })
			b.Run("next_view", func(b *testing.B) { t.measure(b, "\t") })
			t.press(b, "c/")
			b.Run("filter", func(b *testing.B) { t.measure(b, "1", "\x7f") })
		})
	}
	b.Run("2000_rows_bubbles_table", func(b *testing.B) {
		t := start(b, func(ctx context.Context, tty *os.File) error {
			_, err := tea.NewProgram(newPeer(2000), tea.WithContext(ctx), tea.WithInput(tty), tea.WithOutput(tty), tea.WithFPS(120)).Run()
			return err
		})
		b.Run("down", func(b *testing.B) { t.measure(b, "j") })
		b.Run("first_and_last", func(b *testing.B) { t.measure(b, "G", "g") })
	})
}

// peer is a bare table of text, with no charts, alerts or colour by value.
type peer struct{ table table.Model }

func newPeer(rows int) *peer {
	var all []table.Row
	for i := range rows {
		var row table.Row
		for column := range 12 {
			row = append(row, fmt.Sprint(i*(column+1)))
		}
		all = append(all, row)
	}
	columns := slices.Repeat([]table.Column{{Title: "COLUMN", Width: 11}}, 12)
	return &peer{table.New(table.WithColumns(columns), table.WithRows(all), table.WithWidth(width), table.WithHeight(height), table.WithFocused(true))}
}

func (*peer) Init() tea.Cmd { return nil }

func (p *peer) Update(msg tea.Msg) (_ tea.Model, cmd tea.Cmd) {
	p.table, cmd = p.table.Update(msg)
	return p, cmd
}

func (p *peer) View() tea.View {
	v := tea.NewView(p.table.View())
	v.AltScreen = true
	return v
}
