package scrape

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

func names(snap *Snapshot) string {
	var all []string
	for _, s := range snap.Sources {
		all = append(all, s.Source)
	}
	return strings.Join(all, " ")
}

func TestListsReadTheSameHoweverTheyWereSaved(t *testing.T) {
	for _, c := range []struct{ list, want string }{
		{"a:1\nhttps://b/m\n", "a:1 http://a:1, b https://b/m, "},
		{"\ufeff# fleet\r\n\r\n  a:1 # first\r\n\thttps://b/m", "a:1 http://a:1, b https://b/m, "},
		{`[{"targets": ["a:1"], "labels": {"__metrics_path__": "\/p", "job": "\ud83d\ude00"}}]`, "😀 http://a:1/p, "},
		{"# fleet\ra:1\r", "a:1 http://a:1, "},
		{"[::1]:9\n:8", "[::1]:9 http://[::1]:9, localhost:8 http://localhost:8, "},
		{`[{"targets": ["a:1", "b:2"], "labels": {"job": "订单"}}]`, "订单 http://a:1, 订单 http://b:2, "},
		{"\ufeff[\r\n\t{\r\n\t\t\"targets\": [\"a:1\"]\r\n\t}\r\n]\r\n", "a:1 http://a:1, "},
		{"# fleet\r\n---\r\n- targets:\r\n  - a:1\r\n  labels: {__scheme__: https, __metrics_path__: /p, __param_x: 1}\r\n", "a:1 https://a:1/p?x=1, "},
		{"- targets: [a:1]\n  labels: {__metrics_path__: 2/p}\n---\n- targets: [b:2]", "a:1 http://a:1/2/p, b:2 http://b:2, "},
		{"[]", ""},
	} {
		sources, err := readList(save(t, "list", c.list))
		var got string
		for _, s := range sources {
			got += fmt.Sprintf("%s %s, ", s.caller.Service, s.url)
		}
		if err != nil || got != c.want {
			t.Errorf("%q gave %q, %v", c.list, got, err)
		}
	}
}

func TestABadListIsRefusedWithItsLine(t *testing.T) {
	t.Parallel()
	for list, want := range map[string]string{
		"a:1\n\norders\n":                     `line 3: "orders" is not a source`,
		"- targets: [a:9,101]":                "a comma in a port",
		"a:91010":                             "1 to 65535",
		"// fleet\n[]":                        "a comment starts with #",
		"- targets:\n\t- a:1":                 "line 2: found character that cannot start any token, such as a tab",
		"a:1 b:2":                             "line 1: want one source a line",
		"- targets: [a:1]\n- target: [b:2]\n": "line 2: field target not found; want",
		"- targets: " + strings.Repeat("[", 200_000): "max depth",
		strings.Repeat("#", maxListBytes+1):          "limit of 4 MiB",
		strings.Repeat("a:1\n", maxSources+1):        "limit of 10,000 sources",
	} {
		_, err := readList(save(t, "list", list))
		wantText(t, fmt.Sprint(err), want)
	}
}

func TestSourcesComeAndGoWithTheirList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := save(t, "list", "a:1\nb:1\n")
		feed := open(t, Config{Lists: []string{path}, Transport: network{"a": running(1).serve, "b": running(2).serve, "c": running(3).serve}})
		rewrite := func(list string) *Snapshot {
			if err := os.WriteFile(path, []byte(list), 0o600); err != nil {
				t.Fatal(err)
			}
			return advance(t, feed, discoveryIntervals+2)
		}
		advance(t, feed, 2)
		snap := rewrite("b:1\nc:1\n")
		if in := snap.Edges[0].Instances; names(snap) != "b:1 c:1" || len(in) != 2 || in[0].Window.Seconds != 5 {
			t.Errorf("got %+v", snap)
		}
		snap = rewrite(`[{"targets": ["b:`)
		if wantText(t, snap.Sources[0].Problem, "last sources are still read"); names(snap) != path+" b:1 c:1" || !snap.Sources[2].Up {
			t.Errorf("with half a list: %+v", snap.Sources)
		}
		if snap = rewrite("a:1"); names(snap) != "a:1" {
			t.Errorf("got %+v", snap.Sources)
		}
	})
}

// loopbackResolver answers every name with 127.0.0.N, for each N in hosts.
func loopbackResolver(t *testing.T, hosts *atomic.Pointer[[]byte]) *net.Resolver {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := server.ReadFrom(packet)
			var m dnsmessage.Message
			if err != nil || m.Unpack(packet[:n]) != nil {
				return
			}
			m.Response, m.Authoritative = true, true
			for _, host := range *hosts.Load() {
				if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
					m.Answers = append(m.Answers, dnsmessage.Resource{
						Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, host}},
					})
				}
			}
			answer, _ := m.Pack()
			_, _ = server.WriteTo(answer, from)
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", server.LocalAddr().String())
	}}
}

func TestEveryAddressOfANameIsASource(t *testing.T) {
	t.Parallel()
	first, _ := url.Parse(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Host, "orders.test:") {
			static(`hikaricp_connections_active{pool="main"} 1`)(w, r)
		}
	}))
	var hosts atomic.Pointer[[]byte]
	hosts.Store(&[]byte{2, 1})
	cfg := patient("dns+orders.test:" + first.Port())
	cfg.resolver, cfg.Timeout = loopbackResolver(t, &hosts), 2*time.Second
	feed := open(t, cfg)

	// Nothing listens on the second address, so it shows whether each is dialled.
	snap := until(t, feed, func(s *Snapshot) bool { return len(s.Sources) == 2 && s.Sources[0].Up && !s.Sources[1].Pending })
	if only(t, snap); names(snap) != first.Host+" 127.0.0.2:"+first.Port() || snap.Sources[1].Up || snap.Edges[0].Caller != "orders.test" {
		t.Errorf("got %+v", snap)
	}
	hosts.Store(&[]byte{1})
	until(t, feed, func(s *Snapshot) bool { return names(s) == first.Host })

	hosts.Store(&[]byte{})
	snap = until(t, feed, func(s *Snapshot) bool { return len(s.Sources) == 2 && s.Sources[1].Up })
	wantText(t, snap.Sources[0].Problem, "dns+orders.test", "cannot be found")
}

func TestSourcesThatDifferOnlyInASecretAreBothRead(t *testing.T) {
	snap := once(t, Config{Sources: []string{"a:1/m?key=1", "a:1/m?key=2"}, Window: minInterval, Transport: network{"a": static(cleanPage)}})
	if names(snap) != "a:1/m?key=xxxxx a:1/m?key=xxxxx (2)" || len(snap.Edges[0].Instances) != 2 {
		t.Errorf("got %+v", snap)
	}
}

func FuzzLists(f *testing.F) {
	f.Add("a:1\nhttp://ann:pw@b/m # c\n")
	f.Add(`[{"targets": ["a:1"], "labels": {"__metrics_path__": "/p"}}]`)
	f.Fuzz(func(t *testing.T, list string) {
		sources, _ := readList(save(t, "list", list))
		for _, s := range sources {
			if password, _ := s.url.User.Password(); s.url.Host == "" || password != "" && !strings.Contains(s.name, ":xxxxx@") && !strings.Contains(s.name, "=xxxxx") {
				t.Fatalf("got %+v", s)
			}
		}
	})
}
