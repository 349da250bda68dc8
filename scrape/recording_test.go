package scrape

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resiltop/resiltop/internal/show"
	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/valuetest"
)

// recordIncident records every dialect, a restart and an outage. It returns
// the recording's length after each snapshot too.
func recordIncident(t *testing.T) (live []*Snapshot, recording []byte, lengths []int) {
	synctest.Test(t, func(t *testing.T) {
		began, orders := time.Now(), running(100)
		foreign := func(page func(int) string) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) { static(page(1+int(time.Since(began).Seconds())))(w, r) }
		}
		hosts := network{
			"orders": orders.serve, "java": foreign(resilience4jPage), "envoy": foreign(envoyPage),
			"pool": foreign(growing(hikariPages[1] + oldHAProxyPage)), "hung": hang,
			"mesh": foreign(growing(requestCases["Istio"].page + requestCases["a service graph"].page)),
		}
		var out bytes.Buffer
		feed := open(t, Config{
			Sources: []string{"orders:1", "java:1", "envoy:1", "pool:1", "hung:1", "mesh:1"}, Transport: hosts,
			Window: 3 * time.Second, Aliases: map[string]string{"envoy:1": "edge"}, Record: &out,
		})
		for second := range 8 {
			if second == 4 {
				orders.started = time.Now()
			}
			live, lengths = append(live, advance(t, feed, 1)), append(lengths, out.Len())
		}
		if err := feed.Close(); err != nil {
			t.Fatal(err)
		}
		recording = out.Bytes()
	})
	return live, recording, lengths
}

func replay(t *testing.T, path string) []*Snapshot {
	t.Helper()
	feed, err := OpenRecording(path)
	if err != nil {
		t.Fatal(err)
	}
	defer feed.Close()
	return drain(t, feed)
}

func TestAReplayGivesTheSameSnapshots(t *testing.T) {
	live, recording, _ := recordIncident(t)
	if got := replay(t, save(t, "incident", string(recording))); !reflect.DeepEqual(got, live) {
		t.Errorf("got\n%+v\nwant\n%+v", got[len(got)-1], live[len(live)-1])
	}
}

func TestARecordingReplaysUpToAnyCut(t *testing.T) {
	live, recording, lengths := recordIncident(t)
	for i, length := range lengths[:len(lengths)-1] {
		for _, cut := range []int{length, length + 1, (length + lengths[i+1]) / 2} {
			if got := replay(t, save(t, "cut", string(recording[:cut]))); !reflect.DeepEqual(got, live[:i+1]) {
				t.Errorf("cut at %d: got %d snapshots, want the first %d", cut, len(got), i+1)
			}
		}
	}
}

// Later releases must go on opening this file. It is never written again.
func TestAVersion1RecordingOpens(t *testing.T) {
	all := replay(t, "testdata/version1.recording")
	last := all[len(all)-1]
	rates := map[string]Value{}
	for _, e := range last.Edges {
		rates[e.Caller+">"+e.Dependency] = rate(&e.Instances[0])
	}
	want := map[string]Value{"edge>stock": Known(100), "orders>risk": Known(100), "pool:1>app": {}, "pool:1>main": Known(52), "shop>stock": Known(100)}
	if len(all) != 8 || !all[4].Sources[0].Restarted || last.Sources[4].Up || !reflect.DeepEqual(rates, want) {
		t.Fatalf("got %d snapshots, with the rates %v and the sources %+v", len(all), rates, last.Sources)
	}
	envoy := &last.Edges[0].Instances[0]
	wantRates(t, envoy, map[Outcome]float64{Success: 70, Ignored: 0, Failure: 6, Timeout: 4, RejectedFull: 20})
	valuetest.Equal(t, "the median", envoy.Window.SlotTime.Quantile(0.5), 0.175)
	wantPool(t, envoy, Bulkhead{InUse: Known(50), Queued: Known(3), AtLimit: true})
}

func zipped(lines string) string {
	var out bytes.Buffer
	w := gzipTo(&out)
	_, _ = io.WriteString(w, lines)
	_ = w.Close()
	return out.String()
}

func withEdges(edges string) string {
	return `{"Sources":[{"Readings":[{"Edges":[` + edges + "]}]}]}\n"
}

func TestWhatIsNotASoundRecordingIsRefusedClearly(t *testing.T) {
	const header = `{"Format":"resiltop recording","Version":1}` + "\n{}\n"
	for content, want := range map[string]string{
		"":                "is not a recording",
		cleanPage:         "is not a recording",
		zipped(cleanPage): "is not a recording",
		zipped(`{"Format":"resiltop recording","Version":3,"Window":"5s"}` + "\n"):                                     "version 3",
		zipped(header + withEdges(strings.Repeat("{},", 2_000_000)+"{}")):                                              "more rows than pages can give",
		zipped(header + withEdges(strings.Repeat("{},", measure.MaxEdges)+"{}")):                                       "more rows than pages can give",
		zipped(header + withEdges("{},{}")):                                                                            "twice",
		zipped(header + withEdges(`{"Caller":"`+strings.Repeat("a", 9999)+`"}`)):                                       "bytes long",
		zipped(header + "{oops\n"):                                                                                     "damaged after 1 snapshot",
		zipped(header + `{"Sources":[{"Readings":[null]}]}` + "\n"):                                                    "a reading is missing",
		zipped(header + `{"Sources":[{"Readings":[{"Edges":[{"Totals":{"SlotTime":{"Buckets":[1,2,3]}}}]}]}]}` + "\n"): "bounds do not fit",
	} {
		feed, err := OpenRecording(save(t, "file", content))
		if err == nil {
			defer feed.Close()
		}
		for err == nil {
			_, err = feed.Next(t.Context())
		}
		wantText(t, err.Error(), want)
	}
}

type fullDisk struct{ full bool }

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.full {
		return 0, errors.New("no space left")
	}
	return len(p), nil
}

func TestAFullDiskStopsTheRecordingAndNotTheFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var disk fullDisk
		feed := open(t, Config{Sources: []string{"a:1"}, Transport: network{"a": running(5).serve}, Record: &disk})
		disk.full = true
		snap := advance(t, feed, 3)
		valuetest.Equal(t, "the rate", rate(only(t, snap)), 5)
		wantText(t, snap.Sources[1].Problem, "recording has stopped", "no space left")
		wantText(t, fmt.Sprint(feed.Close()), "no space left")
	})
}

// FuzzRecordings replays frames, and does with them what an analysis would.
func FuzzRecordings(f *testing.F) {
	for _, page := range []string{cleanPage, resilience4jPage(1), envoyPage(1), oldHAProxyPage} {
		r, _ := new(dialect.Source).ReadText(strings.NewReader(page), time.Time{})
		line, _ := json.Marshal(frame{Sources: []sourceReadings{{"source", []*measure.Reading{r, r}}}})
		f.Add(string(line))
	}
	f.Fuzz(func(t *testing.T, line string) {
		feed, err := OpenRecording(save(t, "file", zipped(`{"Format":"resiltop recording","Version":2}`+"\n"+line+"\n")))
		if err != nil {
			t.Fatal(err)
		}
		defer feed.Close()
		snap, err := feed.Next(t.Context())
		if err != nil {
			return
		}
		var all Counts
		for _, e := range snap.Edges {
			if names := e.Caller + e.Dependency + e.Target + e.Instances[0].Source; show.Text(names) != names {
				t.Fatalf("%q is not safe to print", names)
			}
			all = all.Then(e.Instances[0].Window).Then(e.Instances[0].Total)
		}
		all.SlotTime.Quantile(0.99)
	})
}
