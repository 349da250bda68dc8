package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/charmbracelet/x/ansi"
	"github.com/goccy/go-yaml"

	"github.com/resiltop/resiltop/diagnose"
	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/internal/timecalc"
	"github.com/resiltop/resiltop/littlelaw"
	"github.com/resiltop/resiltop/tuning/connections"
	"github.com/resiltop/resiltop/tuning/sizing"
)

// sizePlan is a sizing, with what resiltop size prints around it.
type sizePlan struct {
	*sizing.Sizes
	Caller     string              `json:"caller,omitempty"`
	Dependency string              `json:"dependency,omitempty"`
	Instances  int                 `json:"instances"`
	Table      []sizing.Prediction `json:"table,omitempty"`
	Advice     []sizing.Advice     `json:"advice,omitempty"`
	// Database is the total of the fleet, were this size set.
	Database *connections.Total `json:"database,omitempty"`

	target, unmatched string
	pool              littlelaw.Pool
	todayRate         float64
	todayInstances    int
}

func newSizePlan(sizes *sizing.Sizes, pool littlelaw.Pool) sizePlan {
	return sizePlan{Sizes: sizes, Table: sizes.Table(pool), pool: pool}
}

// size is the one to set, or 0 if there is none.
func (p sizePlan) size() int { return int(p.ToSet()) }

func writeSizePlans(w io.Writer, plans []sizePlan) error {
	var out bytes.Buffer
	for i, p := range plans {
		if i > 0 {
			out.WriteString("\n")
		}
		p.writeFigures(&out)
		p.writeTable(&out)
		if err := p.writeYAML(&out); err != nil {
			return err
		}
	}
	_, err := out.WriteTo(w)
	return err
}

func (p sizePlan) writeFigures(out *bytes.Buffer) {
	if p.todayInstances > 0 {
		fmt.Fprintln(out, diagnose.Edge{Caller: p.Caller, Dependency: p.Dependency})
	}
	if calls, ok := p.Calls.Get(); ok {
		fmt.Fprintf(out, "Measured %s on %s, from %s in %s on the one that needs most.\n", show.Rate(p.todayRate),
			show.Count(p.todayInstances, "instance"), show.Count(int(calls), "call"), show.Lasted(timecalc.FromSeconds(p.Seconds.Or(0))))
	}
	if p.Instances > 1 && p.size() > 0 {
		fmt.Fprintf(out, "Sizes are for each of %s: %s in all.\n", show.Count(p.Instances, "instance"), show.Number(float64(p.size())*float64(p.Instances))+" slots")
	}
	for _, line := range p.Arithmetic {
		fmt.Fprintln(out, "  "+line)
	}
	remarks := slices.Clone(p.Notes)
	for _, advice := range p.Advice {
		remarks = append(remarks, advice.Message)
	}
	remarks = append(remarks, p.databaseRemarks()...)
	if len(remarks) > 0 && len(p.Arithmetic) > 0 {
		out.WriteString("\n")
	}
	for _, remark := range remarks {
		fmt.Fprintln(out, ansi.Wordwrap(show.Text(remark), 78, ""))
	}
}

func (p sizePlan) writeTable(out *bytes.Buffer) {
	if len(p.Table) == 0 {
		return
	}
	out.WriteString("\n")
	heading := "size\trejected\t"
	if p.Kind() != "" && p.pool.Queue == 0 {
		heading = "size\tfind it full\t"
	}
	if p.pool.Queue > 0 {
		limit := "no limit on the wait"
		if p.pool.Wait > 0 {
			limit = "a wait of up to " + show.Seconds(p.pool.Wait)
		}
		fmt.Fprintf(out, "With a queue of %d and %s (minimum assumes no queue):\n", p.pool.Queue, limit)
		heading += "waited\tmean wait\t"
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, heading)
	for _, row := range p.Table {
		// No size rules a rejection out, however far the arithmetic underflows.
		fmt.Fprintf(table, "%s\t%s\t", show.Number(float64(row.Size)), show.Percent(max(row.Rejections.Or(0), 1e-300)))
		if p.pool.Queue > 0 {
			fmt.Fprintf(table, "%s\t%s\t", show.Percent(max(row.Waits.Or(0), 1e-300)), row.WaitSeconds.Show(show.Seconds))
		}
		fmt.Fprintln(table, strings.TrimRight("  "+strings.Join(row.Labels, ", "), " "))
	}
	_ = table.Flush() // A bytes.Buffer does not fail.
}

// writeYAML writes the size as a policy file has it, or else names the setting of the pool.
func (p sizePlan) writeYAML(out *bytes.Buffer) error {
	if p.size() == 0 {
		return nil
	}
	if p.Kind() != "" {
		fmt.Fprintf(out, "\nSet %s to %d.\n", cmp.Or(p.Kind().SizeSetting(), "the pool's size"), p.size())
		return nil
	}
	under := func(key string, value any) yaml.MapSlice { return yaml.MapSlice{{Key: key, Value: value}} }
	policy := under("bulkhead", under("size", p.size()))
	file := under("defaults", policy)
	if p.Dependency != "" {
		file = under("guards", under(show.Text(p.Dependency), policy))
	}
	text, err := yaml.Marshal(file)
	if err != nil {
		return fmt.Errorf("writing the size of %q as YAML: %w", p.Dependency, err)
	}
	fmt.Fprintf(out, "\n# For the policy file of %s\n%s", cmp.Or(show.Text(p.Caller), "the caller"), text)
	return nil
}
