package resil

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func readText(t *testing.T, paths ...string) (text string) {
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		text += string(data)
	}
	return text
}

// The manual may leave out what an Example does with an error.
func TestManualQuotesExamples(t *testing.T) {
	squeeze := func(code string) string {
		return strings.ReplaceAll(strings.Join(strings.Fields(code), " "), " if err != nil { log.Fatal(err) }", "")
	}
	own, _ := filepath.Glob("*example_test.go")
	adapters, _ := filepath.Glob("*/example_test.go")
	examples := squeeze(readText(t, append(own, adapters...)...))
	for page := range strings.FieldsSeq("library retries limits fallbacks http grpc policies idempotency queue clusters adapters databases overload logging faults") {
		blocks := regexp.MustCompile("(?s)```go(.*?)```").FindAllStringSubmatch(readText(t, "../docs/"+page+".md"), -1)
		if len(blocks) == 0 {
			t.Errorf("%s.md has no examples", page)
		}
		for _, block := range blocks {
			for code := range strings.SplitSeq(block[1], "\n\n") {
				if !strings.Contains(examples, squeeze(code)) {
					t.Errorf("no Example has this code of %s.md:\n%s", page, code)
				}
			}
		}
	}
}

func TestManualListsEverySettingAndMetric(t *testing.T) {
	settings := readText(t, "../docs/settings.md")
	for _, name := range SettingNames() {
		if !strings.Contains(settings, "| `"+name+"` |") {
			t.Errorf("the table of settings lacks %s", name)
		}
	}
	metrics := readText(t, "../docs/metrics.md", "../docs/clusters.md")
	for _, f := range families {
		if !strings.Contains(metrics, "`"+f.name) {
			t.Errorf("the page on metrics lacks %s", f.name)
		}
	}
}
