package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/resiltop/resiltop/internal/testprog"
)

const module = "github.com/resiltop/resiltop/"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.Command(testprog.Find(t, "go"), append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatalf("go list %v: %v", args, err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestTheLibraryCompilesNoAdaptersDependencies(t *testing.T) {
	for _, path := range goList(t, "-deps", module+"resil", module+"resil/resilhttp", module+"resil/resilsql") {
		for _, heavy := range []string{"charm", "google.golang.org/grpc", "redis", "bbolt", "opentelemetry", "cobra", "fsnotify", "goccy", "jackc"} {
			if strings.Contains(path, heavy) {
				t.Errorf("a program that imports resil compiles %s", path)
			}
		}
	}
}

func TestImportsFollowTheLayers(t *testing.T) {
	// Beside its own subpackages. The commands and the demo may import anything.
	allowed := map[string][]string{
		"resil":     nil,
		"littlelaw": nil,
		"fixtures":  {"resil"},
		"scrape":    {"resil", "internal"},
		"tuning":    {"resil", "scrape", "littlelaw", "internal"},
		"diagnose":  {"resil", "scrape", "tuning", "internal"},
		"load":      {"scrape", "diagnose", "tuning", "internal"},
		"tui":       {"resil", "scrape", "diagnose", "tuning", "littlelaw", "internal"},
	}
	top := func(path string) string {
		name, _, _ := strings.Cut(strings.TrimPrefix(path, module), "/")
		return name
	}
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...") {
		paths := strings.Fields(line)
		from := paths[0]
		may, ruled := allowed[top(from)]
		if from == module+"load" {
			may = []string{"internal"} // the engine knows nothing of the server's side
		}
		for _, to := range paths[1:] {
			if to == module+"resil/resiladmin" && slices.Contains(may, "tuning") {
				continue // the types that the tuning client takes
			}
			if strings.HasSuffix(from, "test") && top(to) == "internal" {
				continue // what only tests import
			}
			if ruled && strings.HasPrefix(to, module) && top(to) != top(from) && !slices.Contains(may, top(to)) {
				t.Errorf("%s imports %s", from, to)
			}
		}
	}
}
