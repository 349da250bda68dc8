package scrape

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

var perSecond = regexp.MustCompile(`\+(\S+)/s`)

// at gives a page as it is after some seconds: "+5/s" is a counter's rate.
func at(page string, second int) string {
	return perSecond.ReplaceAllStringFunc(page, func(match string) string {
		rate, _ := strconv.ParseFloat(perSecond.FindStringSubmatch(match)[1], 64)
		return fmt.Sprint(rate * float64(second))
	})
}

// watched reads a page that grows, for one window.
func watched(t *testing.T, page func(second int) string) (snap *Snapshot) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		second := 100
		snap = once(t, Config{Sources: []string{"host:1"}, Transport: network{"host": func(w http.ResponseWriter, _ *http.Request) {
			second++
			_, _ = io.WriteString(w, page(second))
		}}})
	})
	return snap
}

func growing(page string) func(int) string {
	return func(second int) string { return at(page, second) }
}

func saved(t *testing.T, page string) *Snapshot {
	t.Helper()
	return once(t, Config{Sources: []string{save(t, "shop.prom", at(page, 100))}})
}

func wantRates(t *testing.T, in *Instance, want map[Outcome]float64) {
	t.Helper()
	for o := range NumOutcomes {
		if n, known := want[o]; known {
			valuetest.Equal(t, o.String(), in.Window.Rate(in.Window.Calls[o]), n)
		} else {
			valuetest.Unknown(t, o.String(), in.Window.Calls[o])
		}
	}
}

func wantPool(t *testing.T, in *Instance, want Bulkhead) {
	t.Helper()
	if in.Bulkhead == nil || *in.Bulkhead != want {
		t.Errorf("the pool is %+v, want %+v", in.Bulkhead, want)
	}
}

func TestSeveralDialectsOnOnePageShareItsCaller(t *testing.T) {
	var rows []string
	for _, e := range saved(t, `
resil_in_flight{caller="orders",dependency="db"} 1
go_sql_in_use_connections{db_name="db"} 2
hikaricp_connections_active{pool="main"} 3`).Edges {
		rows = append(rows, fmt.Sprint(e.Caller, ">", e.Dependency, ">", e.Target, "=", e.Instances[0].InFlight.Or(-1)))
	}
	if got := strings.Join(rows, " "); got != "orders>db>db=1 orders>db (database/sql)>db=2 orders>main>main=3" {
		t.Errorf("got %s", got)
	}
}
