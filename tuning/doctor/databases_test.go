package doctor_test

import (
	"testing"

	"github.com/resiltop/resiltop/resil/resilyaml"
	"github.com/resiltop/resiltop/tuning/connections"
	"github.com/resiltop/resiltop/tuning/doctor"
)

func TestThePoolsOfSeveralFilesAddUp(t *testing.T) {
	var files []*resilyaml.File
	for _, text := range []string{
		guardFile("web", "db", "bulkhead.size: 60"), guardFile("jobs", "reports", "bulkhead.size: 41, target: db"),
		"resilience4j.timelimiter.instances.db: {}",
	} {
		file, err := resilyaml.Parse("p.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	for limit, want := range map[int]int{100: 1, 101: 0} {
		d, err := doctor.Examine(files, nil, connections.Limits{"db": limit})
		found := 0
		for _, f := range d.Findings {
			if f.Rule == "pools_exceed_database" && len(f.Where) > 0 {
				found++
			}
		}
		if err != nil || found != want {
			t.Errorf("with a limit of %d: %v, %+v", limit, err, d.Findings)
		}
	}
}
