package alert

import (
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

//go:embed prometheus_rules.yml
var prometheusRules string

// ownLabels already have a meaning in the metrics or in the rules.
var ownLabels = []string{"caller", "dependency", "target", "kind", "severity", "outcome", "state", "to", "reason", "setting", "settings", "le"}

// PrometheusRules returns a Prometheus rule file with the analyzer's alerts,
// for the metrics of resil. Rates are taken over window. The labels in by,
// such as a namespace, keep apart services that have the same name.
func PrometheusRules(window time.Duration, by []string) (string, error) {
	if window < time.Second || window > time.Hour || window%time.Second != 0 {
		return "", fmt.Errorf("the window is %s; want whole seconds up to 1h, and at least four scrape intervals, such as 1m", window)
	}
	if err := CheckLabels(by); err != nil {
		return "", err
	}
	service := strings.Join(append([]string{"caller"}, by...), ", ")
	return strings.NewReplacer(
		"$EDGE", service+", dependency", "$SERVICE", service,
		"$WINDOW", model.Duration(window).String(), "$LONG", model.Duration(10*window).String(),
	).Replace(actionLine.ReplaceAllString(prometheusRules, actionAndDescription)), nil
}

// Most notification templates show an alert's description, and no annotation of another name.
var actionLine = regexp.MustCompile(`(?m)^( +)action: (.*)$`)

const actionAndDescription = "$0\n${1}description: \"$2 To see the likely cause, run: resiltop --prometheus {{ $$externalURL }}\""

// CheckLabels refuses labels that cannot keep services apart in a query.
func CheckLabels(labels []string) error {
	for i, label := range labels {
		switch {
		case !model.LegacyValidation.IsValidLabelName(label) || strings.HasPrefix(label, "__"):
			return fmt.Errorf("%q is not a label name; want letters, digits and underscores, such as namespace", label)
		case slices.Contains(ownLabels, label):
			return fmt.Errorf("the queries already use the label %q; name only labels that your Prometheus adds, such as namespace", label)
		case slices.Contains(labels[:i], label):
			return fmt.Errorf("the label %q is given twice", label)
		}
	}
	return nil
}

// PrometheusRuleObject wraps a rule file in the object that the Prometheus
// Operator reads. A Prometheus picks its objects by their labels.
func PrometheusRuleObject(rules string, labels map[string]string) string {
	var b strings.Builder
	b.WriteString("apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\nmetadata:\n  name: resil\n")
	if len(labels) > 0 {
		b.WriteString("  labels:\n")
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		fmt.Fprintf(&b, "    %q: %q\n", name, labels[name])
	}
	b.WriteString("spec:\n")
	for line := range strings.Lines(rules) {
		if line != "\n" {
			b.WriteString("  ")
		}
		b.WriteString(line)
	}
	return b.String()
}
