package resilyaml_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilyaml"
)

// watched is a service whose guards risk and credit follow a file.
type watched struct {
	*testing.T
	*resilyaml.Watcher
	path         string
	risk, credit *resil.Guard
	log          strings.Builder
}

func sizes(risk, credit string) string {
	return "defaults: {timeout: 1s}\nguards:\n  risk:\n    bulkhead.size: " + risk + "\n  credit:\n    timeout: 1s\n    bulkhead.size: " + credit + "\n"
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func watch(t *testing.T, path string) *watched {
	w := &watched{T: t, path: path}
	var err error
	w.Watcher, err = resilyaml.Watch(resil.NewRegistry("orders", resil.WithLog(slog.New(slog.NewTextHandler(&w.log, nil)))), path)
	must(t, err)
	t.Cleanup(w.Close)
	w.risk, err = w.Guard("risk")
	must(t, err)
	w.credit, err = w.Guard("credit")
	must(t, err)
	return w
}

func withWatcher(t *testing.T, test func(*watched)) {
	path := filepath.Join(t.TempDir(), "policies.yaml")
	must(t, os.WriteFile(path, []byte(sizes("10", "20")), 0o600))
	synctest.Test(t, func(t *testing.T) { test(watch(t, path)) })
}

func (w *watched) write(text string) { must(w.T, os.WriteFile(w.path, []byte(text), 0o600)) }

func (w *watched) wantAfter(wait time.Duration, risk, credit int, problem string) {
	w.Helper()
	time.Sleep(wait)
	synctest.Wait()
	if r, c := w.risk.Policy().Bulkhead.Size, w.credit.Policy().Bulkhead.Size; r != risk || c != credit {
		w.Fatalf("the sizes are %d and %d, want %d and %d", r, c, risk, credit)
	}
	if err := w.Err(); (err == nil) != (problem == "") || err != nil && !strings.Contains(err.Error(), problem) {
		w.Fatalf("the watcher's error is %v, want %q", err, problem)
	}
}

func TestLogToComesBeforeTheRegistrysLogger(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policies.yaml")
	must(t, os.WriteFile(path, []byte(sizes("10", "20")), 0o600))
	var registrys, own strings.Builder
	registry := resil.NewRegistry("orders", resil.WithLog(slog.New(slog.NewTextHandler(&registrys, nil))))
	w, err := resilyaml.Watch(registry, path, resilyaml.LogTo(slog.New(slog.NewTextHandler(&own, nil))))
	must(t, err)
	defer w.Close()
	_, err = w.Guard("credits")
	if must(t, err); registrys.Len() > 0 || !strings.Contains(own.String(), "like=credit") {
		t.Errorf("the registry's log has %q, and the watcher's %q", &registrys, &own)
	}
}

func TestABadReloadLeavesEveryGuardAsItWas(t *testing.T) {
	withWatcher(t, func(w *watched) {
		w.write(sizes("11", "many"))
		w.wantAfter(time.Minute, 10, 20, "policies.yaml:7: credit: bulkhead.size")
		must(w.T, os.Remove(w.path))
		w.wantAfter(time.Minute, 10, 20, "reading policies")
		w.write(sizes("11", "21"))
		w.wantAfter(time.Second, 11, 21, "")
		if log := w.log.String(); strings.Count(log, "level=ERROR") != 2 || !strings.Contains(log, `after="timeout=1s bulkhead.size=21"`) {
			w.Errorf("want each fault once, and the change, in the log:\n%s", log)
		}
	})
}

func TestNoPartOfAHalfWrittenFileIsApplied(t *testing.T) {
	withWatcher(t, func(w *watched) {
		whole := sizes("30", "400")
		for cut := range len(whole) {
			w.write(whole[:cut])
			time.Sleep(3 * time.Second)
			synctest.Wait()
			if r, c := w.risk.Policy().Bulkhead.Size, w.credit.Policy().Bulkhead.Size; r != 10 || c != 20 {
				w.Fatalf("%q gave the sizes %d and %d", whole[:cut], r, c)
			}
		}
		// A file that stays without its last newline counts in the end.
		w.wantAfter(3*time.Second, 30, 400, "")
	})
}

func TestAGuardFallsBackToTheDefaultsOnlyWhenTheFileSaysSo(t *testing.T) {
	withWatcher(t, func(w *watched) {
		w.write("defaults: {bulkhead.size: 5}\nguards:\n  risk: {}\n  credti: {}\n")
		w.wantAfter(6*time.Second, 10, 20, `lost the policy of "credit"`)
		w.write("defaults: {bulkhead.size: 5}\nguards:\n  risk: {}\n  credit: {}\n")
		w.wantAfter(6*time.Second, 5, 5, "")
	})
}

func TestAMisspeltGuardIsReported(t *testing.T) {
	withWatcher(t, func(w *watched) {
		if _, err := w.Guard("risks"); err != nil || !strings.Contains(w.log.String(), "like=risk") {
			w.Errorf("with defaults: %v, and the log has %q", err, w.log.String())
		}
	})
	path := filepath.Join(t.TempDir(), "p.yaml")
	must(t, os.WriteFile(path, []byte("guards: {risk: {}, credit: {}}"), 0o600))
	if _, err := watch(t, path).Guard("risks"); err == nil || !strings.Contains(err.Error(), `did you mean "risk"?`) {
		t.Errorf("without defaults: %v", err)
	}
}

// The kubelet writes a new directory, and renames a new ..data link over the old.
func TestConfigMapSymlinkSwap(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	publish := func(version, text string) {
		must(t, os.Mkdir(in(version), 0o700))
		must(t, os.WriteFile(in(version+"/p.yaml"), []byte(text), 0o600))
		must(t, os.Symlink(version, in("..data_tmp")))
		must(t, os.Rename(in("..data_tmp"), in("..data")))
	}
	publish("..1", sizes("10", "20"))
	must(t, os.Symlink("..data/p.yaml", in("p.yaml")))
	synctest.Test(t, func(t *testing.T) {
		w := watch(t, in("p.yaml"))
		publish("..2", sizes("11", "20"))
		must(t, os.RemoveAll(in("..1")))
		w.wantAfter(time.Second, 11, 20, "")
		publish("..3", sizes("12", "20"))
		w.wantAfter(time.Second, 12, 20, "")
		w.Close()
		publish("..4", sizes("13", "20"))
		w.wantAfter(time.Minute, 12, 20, "")
	})
}
