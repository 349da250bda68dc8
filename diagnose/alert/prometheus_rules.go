package alert

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

//go:embed prometheus_rules.yml
var prometheusRules string

// rulesOwnLabels already have a meaning in the metrics or in the rules.
var rulesOwnLabels = []string{"caller", "dependency", "target", "kind", "severity", "outcome", "state", "to", "reason", "setting", "settings"}

// PrometheusRules returns a Prometheus rule file with the analyzer's alerts,
// for the metrics of resil. Rates are taken over window. The labels in by,
// such as a namespace, keep apart services that have the same name.
func PrometheusRules(window time.Duration, by []string) (string, error) {
	if window < time.Second || window > time.Hour || window%time.Second != 0 {
		return "", fmt.Errorf("the window is %s; want whole seconds up to 1h, and at least four scrape intervals, such as 1m", window)
	}
	service := "caller"
	for _, label := range by {
		if !model.LegacyValidation.IsValidLabelName(label) || strings.HasPrefix(label, "__") {
			return "", fmt.Errorf("%q is not a label name; want letters, digits and underscores, such as namespace", label)
		}
		if slices.Contains(rulesOwnLabels, label) {
			return "", fmt.Errorf("the rules already use the label %q; name only labels that your Prometheus adds, such as namespace", label)
		}
		service += ", " + label
	}
	return strings.NewReplacer(
		"$EDGE", service+", dependency", "$SERVICE", service,
		"$WINDOW", model.Duration(window).String(), "$LONG", model.Duration(10*window).String(),
	).Replace(prometheusRules), nil
}
