package resilhttp_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilhttp"
)

func TestEachHostHasAGuardWhileItIsInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, pool := overPipes(t, resil.Policy{}, func(_ int, w http.ResponseWriter, r *http.Request) {
			if r.Host == "bad.test" {
				w.WriteHeader(http.StatusBadGateway)
			}
			fmt.Fprint(w, "answer")
		})
		reg := resil.NewRegistry("notifier")
		transport, err := resilhttp.PerHost(reg, resilhttp.Hosts{Name: "hooks", Policy: resil.Policy{Breaker: resil.Breaker{Consecutive: 1}}, Base: pool, Max: 3})
		if err != nil {
			t.Fatal(err)
		}
		get := func(host string, want error) io.Closer {
			t.Helper()
			time.Sleep(ms)
			resp, err := (&http.Client{Transport: transport}).Get("http://" + host)
			if !errors.Is(err, want) {
				t.Fatalf("%s gave %v", host, err)
			} else if err != nil {
				return nil
			}
			return resp.Body
		}
		expect := func(want string) {
			t.Helper()
			var names []string
			for _, g := range reg.Guards() {
				names = append(names, g.Name())
			}
			if got := strings.Join(names, " "); got != want {
				t.Errorf("the guards are %s, want %s", got, want)
			}
		}
		get("bad.test", nil).Close()
		get("bad.test", resil.ErrOpen)
		get("user:secret@A.test:80", nil).Close()
		get("a.test", nil)
		for i := range 50 {
			get(fmt.Sprint(i, ".test"), nil).Close()
		}
		expect("hooks hooks:bad.test hooks:a.test hooks:49.test")
		get("49.test", nil)
		get("no-room.test", nil).Close()
		get(strings.Repeat("long.", 48)+"test", nil).Close()
		expect("hooks hooks:bad.test hooks:a.test hooks:49.test")
		time.Sleep(9 * time.Minute)
		get("a.test", nil).Close()
		time.Sleep(2 * time.Minute)
		expect("hooks hooks:a.test")
		time.Sleep(time.Hour)
		expect("hooks")
	})
}
