// Package grafana builds a Grafana dashboard that shows resiltop's figures from
// the metrics of resil.
package grafana

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"

	"github.com/resiltop/resiltop/diagnose/alert"
)

// kind is a type of panel, with its size on a grid that is 24 wide.
type kind struct {
	plugin        string
	width, height uint32
}

var (
	figure = kind{"stat", 6, 4}
	chart  = kind{"timeseries", 8, 8}
	half   = kind{"timeseries", 12, 8}
	table  = kind{"table", 24, 8}
)

// sourceVariable has a name that no label is likely to have, as labels are variables too.
const sourceVariable = "resil_datasource"

var source = common.DataSourceRef{Type: new("prometheus"), Uid: new("${" + sourceVariable + "}")}

// Dashboard returns the dashboard's JSON. The labels in by, such as a
// namespace, keep apart services that have the same name.
func Dashboard(by []string) (json.RawMessage, error) {
	if err := alert.CheckLabels(by); err != nil {
		return nil, err
	}
	//nolint:staticcheck // The newer model cannot be imported before Grafana 12, and every version takes this one.
	board := dashboard.NewDashboardBuilder("resil").Uid("resil").Tags([]string{"resil"}).
		Description("Written by resiltop grafana. For the likely cause of an incident, run resiltop --prometheus URL.").
		Time("now-1h", "now").Refresh("30s").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		WithVariable(dashboard.NewDatasourceVariableBuilder(sourceVariable).Label("Prometheus").Type("prometheus"))

	l := labels(append(by[:len(by):len(by)], "caller"))
	for i := range l {
		board.WithVariable(l.variable(i))
	}
	var id uint32
	for _, row := range rows {
		id++
		board.WithRow(dashboard.NewRowBuilder(row.title).Id(id))
		for _, p := range row.panels {
			id++
			board.WithPanel(p.build(l).Id(id))
		}
	}
	built, err := board.Build()
	if err != nil {
		return nil, fmt.Errorf("building the dashboard: %w", err)
	}
	return json.Marshal(built)
}

// labels are those that name a service, the widest first. Each has a variable.
type labels []string

func (l labels) matchers() string {
	matchers := make([]string, len(l))
	for i, label := range l {
		matchers[i] = fmt.Sprintf(`%s=~"${%[1]s}"`, label)
	}
	return strings.Join(matchers, ",")
}

// variable offers the values that the variables before it leave.
func (l labels) variable(i int) *dashboard.QueryVariableBuilder {
	values := fmt.Sprintf("label_values(resil_breakers_open{%s}, %s)", l[:i].matchers(), l[i])
	all := dashboard.VariableOption{Text: dashboard.StringOrArrayOfString{String: new("All")}, Value: dashboard.StringOrArrayOfString{String: new("$__all")}}
	return dashboard.NewQueryVariableBuilder(l[i]).Datasource(source).Query(dashboard.StringOrMap{String: &values}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc).
		Multi(true).IncludeAll(true).AllValue(".*").Current(all)
}

func (l labels) expand(expr string) string {
	service := strings.Join(l, ", ")
	return strings.NewReplacer("$ONLY", l.matchers(), "$EDGE", service+", dependency", "$SERVICE", service).Replace(expr)
}

// legend names a series of a query as resiltop does.
func (l labels) legend(expr string) string {
	legend := "{{" + strings.Join(l, "}}/{{") + "}}"
	if strings.Contains(expr, "$EDGE") {
		legend += " → {{dependency}}"
	}
	return legend
}

// lineStyle is what a chart adds to Grafana's own defaults.
type lineStyle struct {
	ShowPoints common.VisibilityMode             `json:"showPoints"`
	Thresholds common.GraphThresholdsStyleConfig `json:"thresholdsStyle"`
}

// columnNames are the options of the transformation "organize".
type columnNames struct {
	Exclude map[string]bool   `json:"excludeByName"`
	Rename  map[string]string `json:"renameByName"`
}

func (p panel) build(l labels) *dashboard.PanelBuilder {
	b := dashboard.NewPanelBuilder().Type(p.kind.plugin).Span(p.kind.width).Height(p.kind.height).
		Title(p.title).Description(p.about).Datasource(source).Unit(p.unit).Min(0).Thresholds(p.thresholds())
	columns := columnNames{map[string]bool{"Time": true}, map[string]string{}}
	for i, q := range p.queries {
		id := string(rune('A' + i))
		target := prometheus.NewDataqueryBuilder().RefId(id).Datasource(source).Expr(l.expand(q.expr))
		switch p.kind {
		case chart, half:
			target.Range().LegendFormat(l.legend(q.expr))
		case figure:
			target.Instant()
		case table:
			target.Instant().Format(prometheus.PromQueryFormatTable)
			columns.Rename["Value #"+id] = q.name
		}
		b.WithTarget(target)
	}
	switch p.kind {
	case chart, half:
		b.Custom(lineStyle{common.VisibilityModeNever, common.GraphThresholdsStyleConfig{Mode: common.GraphThresholdsStyleModeDashed}})
	case table:
		b.Transformations([]dashboard.DataTransformerConfig{{Id: "merge", Options: struct{}{}}, {Id: "organize", Options: columns}})
	}
	return b
}

// thresholds leave a figure without colour unless some value of it is known to be bad.
func (p panel) thresholds() *dashboard.ThresholdsConfigBuilder {
	steps := []dashboard.Threshold{{Color: "text"}}
	if p.alarming > 0 {
		steps = []dashboard.Threshold{{Color: "green"}, {Value: &p.alarming, Color: "red"}}
	}
	return dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(steps)
}
