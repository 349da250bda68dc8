package resilqueue

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/guardtest"
)

// copyOfVersion1 has "a" and "\x00\xff" waiting, and "invalid" set aside.
func copyOfVersion1(t *testing.T, change func(*bolt.Tx) error) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, "queue-v1.db")
	db, err := bolt.Open(path, 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(db.Update(change), db.Close()); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAVersion1FileIsDeliveredAroundADamagedMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := openLedger(t, Config{Path: copyOfVersion1(t, func(tx *bolt.Tx) error {
			return tx.Bucket(messagesBucket).Put(keyOf(0), []byte("junk"))
		})}, nil)
		l.heal()
		l.wantTaken("\x00\xff", "a")
		var causes string
		err := l.Review(func(m Message, cause string) Decision {
			causes += m.Key + ": " + cause + "\n"
			return Drop
		})
		if err != nil || !strings.HasPrefix(causes, "key-invalid: no such account\n: the stored message is damaged") {
			t.Errorf("the review saw %q, %v", causes, err)
		}
		l.Expect(guardtest.Series{"queue_events_total{dropped}": 2, "queue_fill_ratio": 0})
	})
}

func TestFilesThatAreNotOursToUseAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inUse, text := tempPath(t), tempPath(t)
		openLedger(t, Config{Path: inUse}, nil)
		if err := os.WriteFile(text, []byte("notes\r\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		cut := copyOfVersion1(t, func(*bolt.Tx) error { return nil })
		if err := os.Truncate(cut, 8192); err != nil {
			t.Fatal(err)
		}
		for want, path := range map[string]string{
			`version "3"`:       copyOfVersion1(t, func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(versionKey, []byte("3")) }),
			"another program's": copyOfVersion1(t, func(tx *bolt.Tx) error { return tx.DeleteBucket(metaBucket) }),
			"cut short":         cut,
			"already open":      inUse,
			"invalid database":  text,
			"give it a Path":    "",
		} {
			rig := guardtest.New(t, resil.Policy{})
			if _, err := Open(rig.Registry, rig.Guard, Config{Path: path}, nil); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFileOfEachVersionOpensWhole(t *testing.T) {
	for _, name := range []string{"queue-v1.db", "queue-v2.db"} {
		synctest.Test(t, func(t *testing.T) {
			config := Config{Path: filepath.Join(t.TempDir(), name)}
			must(t, os.CopyFS(filepath.Dir(config.Path), os.DirFS("testdata")))
			must(t, openLedger(t, config, errDown).Close())
			l := openLedger(t, config, nil)
			l.heal()
			l.wantTaken("\x00\xff", "a")
			var aside []string
			must(t, l.Review(func(m Message, cause string) Decision {
				aside = append(aside, m.Key, string(m.Body), cause)
				return Keep
			}))
			if want := []string{"key-invalid", "invalid", "no such account"}; !slices.Equal(aside, want) {
				t.Errorf("%s has %q set aside", name, aside)
			}
		})
	}
}

// churn adds, removes and sets aside at random. It keeps the bodies in step, by number.
func churn(t *testing.T, f *file, random *rand.Rand, steps int, bodies map[uint64]string) {
	f.db.NoSync = true
	for range steps {
		ids := slices.Sorted(maps.Keys(bodies))
		switch choice := random.IntN(20); {
		case choice < 11 || len(ids) == 0:
			body := fmt.Sprint(random.Uint64(), strings.Repeat("x", []int{0, 0, 0, 0, 0, 30, 300, 5000}[random.IntN(8)]))
			id, err := f.add(encode(Message{Key: "k", Body: []byte(body), Queued: time.Unix(0, 0).UTC()}))
			must(t, err)
			bodies[id] = body
		case choice < 13:
			must(t, f.setAside(ids[random.IntN(len(ids))], errDown))
		default:
			id := ids[random.IntN(len(ids))]
			must(t, f.remove(id))
			delete(bodies, id)
		}
	}
}

// inspect opens a file, compares it with the bodies that it should have, and
// empties it. It fails the test for anything wrong that is not reported.
func inspect(t *testing.T, path string, bodies map[uint64]string) (damaged int, refusal error) {
	t.Helper()
	f, waiting, aside, err := openFile(path)
	if err != nil {
		return 0, err
	}
	defer f.close()
	f.db.NoSync = true
	whole := 0
	for _, e := range slices.Concat(waiting, aside) {
		switch m, _, err := f.read(e.id); {
		case errors.Is(err, errDamaged):
			damaged++
		case err != nil || string(m.Body) != bodies[e.id]:
			t.Fatalf("message %d is %.40q, %v; want %.40q", e.id, m.Body, err, bodies[e.id])
		default:
			whole++
		}
		must(t, f.remove(e.id))
	}
	if whole+damaged < len(bodies) {
		t.Fatalf("of %d messages, %d are whole and %d known to be damaged", len(bodies), whole, damaged)
	}
	_, err = f.add([]byte("{}"))
	must(t, err)
	return damaged, nil
}

func TestAWholeFileIsNeverTakenForADamagedOne(t *testing.T) {
	path, random, bodies := tempPath(t), rand.New(rand.NewPCG(1, 2)), map[uint64]string{}
	for round := range 60 {
		f, _, _, err := openFile(path)
		must(t, err)
		churn(t, f, random, random.IntN(200), bodies)
		must(t, f.close())
		if round%15 == 14 {
			if damaged, err := inspect(t, path, bodies); damaged > 0 || err != nil {
				t.Fatalf("%d are damaged, %v", damaged, err)
			}
			f, waiting, _, err := openFile(path)
			must(t, err)
			must(t, errors.Join(f.remove(waiting[0].id), f.close()))
			clear(bodies)
		}
	}
}

func TestDamageIsRefusedOrSetAside(t *testing.T) {
	path, random, bodies := tempPath(t), rand.New(rand.NewPCG(3, 4)), map[uint64]string{}
	f, _, _, err := openFile(path)
	must(t, err)
	churn(t, f, random, 80, bodies)
	earlier, err := os.ReadFile(path)
	must(t, err)
	churn(t, f, random, 80, bodies)
	must(t, f.close())
	whole, err := os.ReadFile(path)
	must(t, err)
	size := os.Getpagesize()
	pages := (len(bytes.TrimRight(whole, "\x00")) + size - 1) / size

	for kind, damage := range map[string]func(data []byte, at int, random *rand.Rand) []byte{
		"cut": func(data []byte, at int, random *rand.Rand) []byte { return data[:at+1+random.IntN(size)] },
		"zeroed": func(data []byte, at int, random *rand.Rand) []byte {
			return slices.Replace(data, at, at+size, make([]byte, size)...)
		},
		"a bit in a header": func(data []byte, at int, random *rand.Rand) []byte {
			data[at+random.IntN(64)] ^= 1 << random.IntN(8)
			return data
		},
		"a bit anywhere": func(data []byte, at int, random *rand.Rand) []byte {
			data[at+random.IntN(size/2)] ^= 1 << random.IntN(8)
			return data
		},
		"a link to itself": func(data []byte, at int, random *rand.Rand) []byte {
			native.PutUint64(data[at+pageHeaderSize+8:], uint64(at/size))
			return data
		},
		"a lost write": func(data []byte, at int, random *rand.Rand) []byte {
			copy(data[at:at+size], earlier[min(at, len(earlier)):])
			return data
		},
	} {
		t.Run(kind, func(t *testing.T) {
			random, noticed := rand.New(rand.NewPCG(5, 6)), 0
			for page := range pages {
				data := damage(bytes.Clone(whole), page*size, random)
				must(t, os.WriteFile(path, data, 0o600))
				damaged, err := inspect(t, path, bodies)
				if after, _ := os.ReadFile(path); err != nil && (!strings.Contains(err.Error(), "damaged") || !bytes.Equal(after, data)) {
					t.Errorf("page %d: the file was changed, or the refusal is unclear: %v", page, err)
				}
				if damaged > 0 || err != nil {
					noticed++
				}
			}
			if noticed == 0 {
				t.Error("no damage was done")
			}
		})
	}
}

func TestAFileThatIsCutWhileOpenGivesErrors(t *testing.T) {
	l := openLedger(t, Config{Path: tempPath(t)}, errDown)
	l.queue("a", "b")
	l.file.database.mu.Lock()
	must(t, os.Truncate(l.config.Path, int64(2*os.Getpagesize())))
	l.file.database.mu.Unlock()
	if _, _, err := l.file.read(1); !strings.Contains(fmt.Sprint(err), "damaged or cut short") {
		t.Errorf("reading gave %v", err)
	}
	if queued, err := l.Send(t.Context(), Message{}); queued || !strings.Contains(fmt.Sprint(err), "damaged or cut short") {
		t.Errorf("Send() = %v, %v", queued, err)
	}
	if err := l.Close(); !strings.Contains(fmt.Sprint(err), "damaged or cut short") {
		t.Errorf("Close() = %v", err)
	}
}

func TestAFileIsWholeAfterItsDiskWasFull(t *testing.T) {
	path, random, bodies := tempPath(t), rand.New(rand.NewPCG(7, 8)), map[uint64]string{}
	f, _, _, err := openFile(path)
	must(t, err)
	for range 10 {
		churn(t, f, random, 30, bodies)
		f.db.MaxSize = 1
		if _, err := f.add(make([]byte, 4<<20)); err == nil {
			t.Fatal("the file grew")
		}
		f.db.MaxSize = 0
	}
	churn(t, f, random, 1, bodies)
	must(t, f.close())
	if damaged, err := inspect(t, path, bodies); damaged > 0 || err != nil {
		t.Errorf("%d are damaged, %v", damaged, err)
	}
}
