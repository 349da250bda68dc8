package interop

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/testprog"
)

// A target is a page to scrape, in Prometheus' file_sd format.
type target struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// targetsOf labels each page with its job, and with its system's name for --selector.
func targetsOf(systems ...system) (targets []target) {
	for _, s := range systems {
		for _, p := range s.pages {
			targets = append(targets, target{[]string{p.address}, map[string]string{"job": p.job, "system": s.name}})
		}
	}
	return targets
}

func writeTargets(t *testing.T, targets []target) (path string) {
	text, err := json.Marshal(targets)
	must(t, err)
	return writeFile(t, "targets.json", string(text))
}

// scrapeConfig is one job for all the targets, with more of its settings in YAML.
func scrapeConfig(t *testing.T, interval time.Duration, targets []target, settings string) (path string) {
	const job = "scrape_configs:\n- job_name: all\n  scrape_interval: %v\n  file_sd_configs: [{files: [%q]}]\n  %s\n"
	return writeFile(t, "prometheus.yml", fmt.Sprintf(job, interval, writeTargets(t, targets), settings))
}

// startPrometheus runs program, which is prometheus or prometheus3.
func startPrometheus(t *testing.T, program, config string, flags ...string) (url string) {
	address := testprog.FreeAddress(t)
	testprog.Serve(t, address, program, append(flags, "--web.listen-address="+address, "--config.file="+config, "--storage.tsdb.path="+t.TempDir())...)
	url = "http://" + address
	await(t, program, httpCall(new(http.Transport), url+"/-/ready"))
	return url
}

func startVictoriaMetrics(t *testing.T, config string) (url string) {
	address := testprog.FreeAddress(t)
	testprog.Serve(t, address, "victoria-metrics", "-httpListenAddr="+address, "-promscrape.config="+config, "-storageDataPath="+t.TempDir())
	return "http://" + address
}

func await(t *testing.T, what string, try func() error) {
	t.Helper()
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(giveUp) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

func writeFile(t *testing.T, name, text string) (path string) {
	path = filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
