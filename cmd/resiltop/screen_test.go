//go:build linux

package main

import (
	"fmt"
	"image/color"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/vt"

	"github.com/resiltop/resiltop/resil"
)

const screenToken = "a-token-for-screen-tests"

// watched is a service with guards, for the dashboard to look at.
type watched struct {
	*httptest.Server
	policies map[string]resil.Policy
	guards   map[string]*resil.Guard
	mux      atomic.Pointer[http.ServeMux]
}

var (
	closedPolicy = resil.Policy{Breaker: resil.Breaker{FailureRate: 0.5}, Bulkhead: resil.Bulkhead{Size: 40}}
	forcedPolicy = resil.Policy{Breaker: resil.Breaker{Force: resil.ForceOpen}, Bulkhead: resil.Bulkhead{Size: 40}}
)

func serveOrders(t *testing.T, policies map[string]resil.Policy) *watched {
	t.Helper()
	w := &watched{policies: policies}
	w.restart(t)
	w.Server = httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { w.mux.Load().ServeHTTP(rw, r) }))
	t.Cleanup(w.Close)
	return w
}

// restart puts a new registry behind the same address.
func (w *watched) restart(t *testing.T) {
	t.Helper()
	registry := resil.NewRegistry("orders")
	w.guards = map[string]*resil.Guard{}
	for name, policy := range w.policies {
		guard, err := registry.Guard(name, policy)
		if err != nil {
			t.Fatal(err)
		}
		w.guards[name] = guard
	}
	admin, err := registry.AdminHandler(screenToken, resil.AdminLog(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/metrics", registry.Handler())
	mux.Handle("/resil/", admin)
	w.mux.Store(mux)
}

func serveText(t *testing.T, page string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) }))
	t.Cleanup(server.Close)
	return server.URL + "/metrics"
}

var standardSize = terminalOptions{width: 80, height: 24}

func TestScreenWorksAtEverySize(t *testing.T) {
	t.Parallel()
	orders := serveOrders(t, map[string]resil.Policy{"risk": forcedPolicy, "stock": closedPolicy})
	s := startTerminal(t, terminalOptions{width: 40, height: 10}, orders.URL)
	for _, size := range [][2]int{{40, 10}, {80, 24}, {160, 50}, {250, 70}, {5, 2}, {61, 17}} {
		width, height := size[0], size[1]
		if s.resize(width, height); width < 40 {
			continue
		}
		s.until("the footer in the last line's corner", func(e *vt.Emulator) bool {
			return e.CellAt(width-2, height-1).Content == "t" && e.CellAt(width-7, height-1).Content == "q"
		})
		s.shows("1 breaker open", "orders → risk forced", "orders → stock closed")
	}
	for _, title := range []string{"─ Tree", "─ Alerts", "─ Timeline", "─ Services", "─ Sources", "─ Dependencies"} {
		s.press("\t").shows(title, "["+strings.TrimPrefix(title, "─ ")+"]")
	}
	s.press("\r").shows("Over time").press("?").shows("─ Help").press("q").endsWell()
}

func TestScreenNeedsNoAnswerFromTheTerminalAndIsRestored(t *testing.T) {
	t.Parallel()
	orders := serveOrders(t, map[string]resil.Policy{"risk": closedPolicy})
	mute := terminalOptions{width: 80, height: 24, mute: true}
	startTerminal(t, mute, orders.URL).shows("orders → risk").press("/\x03").endsWell()

	s := startTerminal(t, mute, orders.URL).shows("orders → risk")
	if err := s.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	s.endsWell()
}

func TestScreenOutlivesALostSourceAndSaysWhyOthersShowNothing(t *testing.T) {
	t.Parallel()
	orders := serveOrders(t, map[string]resil.Policy{"risk": closedPolicy})
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	t.Cleanup(hung.Close)
	s := startTerminal(t, terminalOptions{width: 120, height: 30}, "--interval=200ms", orders.URL, hung.URL, serveText(t, "<html></html>"))
	s.shows("orders → risk closed")
	orders.mux.Store(http.NewServeMux()) // closing it would free its port for another test
	s.shows("0/3 sources up", "s old closed")
	s.press("\x1b[Z").shows("[Sources]", "404", "HTML", "never read").press("q").endsWell()

	startTerminal(t, standardSize, serveText(t, "go_goroutines 7\n")).shows("─ Sources", "metric").press("q").endsWell()
}

func TestScreenShowsOneOpenBreakerInTwelve(t *testing.T) {
	t.Parallel()
	sources := []string{serveOrders(t, map[string]resil.Policy{"risk": forcedPolicy}).URL}
	for range 11 {
		sources = append(sources, serveOrders(t, map[string]resil.Policy{"risk": closedPolicy}).URL)
	}
	startTerminal(t, standardSize, sources...).shows("1 breaker open", "1 of 12 forced").press("q").endsWell()
}

func TestScreenStaysUsableWithThousandsOfRows(t *testing.T) {
	t.Parallel()
	var page strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&page, "resil_in_flight{caller=\"s%04d\",dependency=\"db\"} 1\n", i)
	}
	s := startTerminal(t, standardSize, "--interval=10s", "--timeout=10s", serveText(t, page.String()))
	s.shows("1 of 2000").press("ssG").shows("2000 of 2000", "▌ s1999 → db")
	s.press("/s1234\r").shows("▌ s1234 → db").press("q").endsWell()
}

func TestScreenKeepsLabelsAsText(t *testing.T) {
	t.Parallel()
	page := "resil_in_flight{caller=\"a\x1b]0;owned\a\u009b2J\",dependency=\"x\"} 11\n" +
		"resil_in_flight{caller=\"支付\",dependency=\"风控\"} 22\n"
	s := startTerminal(t, standardSize, serveText(t, page)).shows("11/-", "22/-", "支付 → 风控")
	s.until("the two rows' figures in one column", func(e *vt.Emulator) bool {
		for y := range e.Height() - 1 {
			for x := range e.Width() {
				if e.CellAt(x, y).Content == "/" && e.CellAt(x, y+1).Content == "/" {
					return true
				}
			}
		}
		return false
	})
	if out := s.output(); strings.Contains(out, "\x1b]0;owned") || strings.Contains(out, "\u009b") {
		t.Errorf("a label's control characters reached the terminal: %q", out)
	}
}

func TestScreenInPlainTerminalsAndOnLightOnes(t *testing.T) {
	t.Parallel()
	orders := serveOrders(t, map[string]resil.Policy{"risk": forcedPolicy, "stock": closedPolicy})
	s := startTerminal(t, terminalOptions{width: 80, height: 24, env: []string{"NO_COLOR=yes", "LC_ALL=C"}}, orders.URL)
	s.shows("orders > risk forced", "orders > stock closed", "1 breaker open")
	if found := regexp.MustCompile(`\x1b\[([0-9]+;)*(3[0-8]|4[0-8]|9[0-7])[;:m]|[^\x00-\x7f]`).FindString(s.output()); found != "" {
		t.Errorf("colour or a character outside ASCII was sent: %q", found)
	}

	white := terminalOptions{width: 80, height: 24, setUp: func(e *vt.Emulator) { e.SetDefaultBackgroundColor(color.White) }}
	startTerminal(t, white, orders.URL).shows("orders → risk").until("the selected tab on a light background", func(e *vt.Emulator) bool {
		background := e.CellAt(1, 2).Style.Bg
		return background != nil && color.GrayModel.Convert(background).(color.Gray).Y > 200
	})
}

func TestScreenTunesWithATokenAndIsReadOnlyWithout(t *testing.T) {
	t.Parallel()
	orders := serveOrders(t, map[string]resil.Policy{"risk": closedPolicy})
	startTerminal(t, standardSize, orders.URL).shows("read-only", "orders → risk").press("e").shows("set RESILTOP_TOKEN")

	// A wide chart keeps its marks in view for long.
	withToken := terminalOptions{width: 200, height: 24, env: []string{"RESILTOP_TOKEN=" + screenToken}}
	s := startTerminal(t, withToken, "--interval=300ms", "--timeout=30s", "--alias=orders=shop", orders.URL)
	s.shows("shop → risk").press("e").shows("Settings of").press("\r800ms\rt").shows("from 1.5s to 800ms").press("y")
	s.shows("1 override", "timeout=800ms (configured 1.5s, 9 min left)", "◆─")
	if got := orders.guards["risk"].Policy().Timeout.String(); got != "800ms" {
		t.Errorf("the service's timeout is %s", got)
	}
	s.press("uy").shows("Restored timeout")
	if got := orders.guards["risk"].Policy().Timeout.String(); got != "1.5s" || strings.Contains(s.output(), screenToken) {
		t.Errorf("after undo the timeout is %s, or the token was on the screen", got)
	}

	s.press("e").shows("Settings of").press("\r900ms\ry").shows("timeout=900ms (configured 1.5s, until reset)")
	orders.restart(t)
	s.shows("1 override lost", "timeout=900ms was lost in a restart", "R─")
}

func TestScreenOfTheDemoTakesADigitForAScene(t *testing.T) {
	t.Parallel()
	s := startTerminal(t, standardSize, "demo").shows("risk → credit", "1-9 scene")
	s.press("5").shows("5 recommendations is dead").press("q").endsWell()
}

func TestScreenRecordsAndReplays(t *testing.T) {
	t.Parallel()
	orders := serveOrders(t, map[string]resil.Policy{"risk": closedPolicy})
	recording := filepath.Join(t.TempDir(), "incident.rec")
	live := startTerminal(t, standardSize, "--interval=200ms", "--record", recording, orders.URL).shows("orders → risk closed")
	if err := orders.guards["risk"].SetPolicy(forcedPolicy); err != nil {
		t.Fatal(err)
	}
	live.shows("1 breaker open", "1 alert")
	if err := live.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	<-live.exited

	s := startTerminal(t, standardSize, "replay", recording).shows("replay")
	s.press("p]").shows("ended", "1 breaker open", "1 alert", "orders → risk forced")
	s.press("[").shows("paused", "0 alerts", "0:00 /").press("a").shows("This is a recording").press("q").endsWell()

	expectCommand(t, "replay "+recording, 0, "alert    orders -> risk: ", "forced")
	expectCommand(t, "replay --summary "+recording, 0, "# ", "forced")
}
