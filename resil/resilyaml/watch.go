package resilyaml

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/internal/spelling"
)

// The file is polled by its path. Unlike file events, that survives a swapped
// symlink, a rename, a bind mount and a network file system.
const (
	pollInterval = 500 * time.Millisecond
	// A text counts once it has stopped changing. One that ends in mid-line, or
	// has lost lines, may be half written: "size: 4" on its way to "size: 40".
	settleTime      = pollInterval
	settleTimeIfCut = 5 * time.Second
)

// Watcher keeps guards in step with a policy file.
type Watcher struct {
	registry *resil.Registry
	path     string
	options  []Option
	stop     context.CancelFunc
	polling  sync.WaitGroup

	mu     sync.Mutex
	file   *File
	guards []*resil.Guard
	err    error
}

// Watch loads a policy file, and reloads it about a second after each change,
// until Close. A reload that fails is logged and changes nothing.
func Watch(registry *resil.Registry, path string, options ...Option) (*Watcher, error) {
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	w := &Watcher{registry: registry, path: path, options: options}
	if err := w.load(data); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w.stop = stop
	w.polling.Go(func() { w.poll(ctx, data) })
	return w, nil
}

func (w *Watcher) log() *slog.Logger {
	return cmp.Or(gather(w.options).log, w.registry.Log()).With("path", w.path)
}

// Guard adds a guard to the registry, with the file's policy for it from now on.
func (w *Watcher) Guard(name string) (*resil.Guard, error) {
	w.mu.Lock()
	file := w.file
	policy, ok := file.Policy(name)
	var guard *resil.Guard
	var err error
	if !ok {
		err = fmt.Errorf("%s has no guard %q and no defaults%s", w.path, name, spelling.Hint(name, file.names(), ""))
	} else if guard, err = w.registry.Guard(name, policy); err == nil {
		w.guards = append(w.guards, guard)
	}
	w.mu.Unlock()

	if near := spelling.Closest(name, file.names()); err == nil && near != "" && !slices.Contains(file.names(), name) {
		w.log().Warn("resil: a guard gets the file's defaults, though the file has a name like it", "dependency", name, "like", near)
	}
	return guard, err
}

// Err returns why the file as it is now has not been loaded, or nil.
func (w *Watcher) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Close stops watching. The guards keep their policies.
func (w *Watcher) Close() {
	w.stop()
	w.polling.Wait()
}

func (w *Watcher) poll(ctx context.Context, loaded []byte) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	last, steady, handled := loaded, time.Duration(0), true
	var lastErr error
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		data, err := read(w.path)
		if !bytes.Equal(data, last) || (err == nil) != (lastErr == nil) {
			last, lastErr, steady, handled = data, err, 0, false
			continue
		}
		if steady += pollInterval; handled || steady < timeToSettle(data, loaded) {
			continue
		}
		handled = true
		if err == nil {
			err = w.load(data)
		}
		if err == nil {
			loaded = data
		} else {
			w.log().Error("resil: the policy file was not reloaded; the running policies stay", "error", err)
		}
		w.mu.Lock()
		w.err = err
		w.mu.Unlock()
	}
}

func timeToSettle(data, loaded []byte) time.Duration {
	newline := []byte("\n")
	if bytes.HasSuffix(data, newline) && bytes.Count(data, newline) >= bytes.Count(loaded, newline) {
		return settleTime
	}
	return settleTimeIfCut
}

// load gives every guard its policy from data, or none of them.
func (w *Watcher) load(data []byte) error {
	next, err := Parse(w.path, data, w.options...)
	if err != nil {
		return err
	}
	previous, guards, err := w.swap(next)
	if err != nil {
		return err
	}
	if previous == nil || !slices.Equal(previous.Notes, next.Notes) {
		for _, note := range next.Notes {
			w.log().Warn("resil: " + note)
		}
	}
	if previous == nil {
		return nil
	}
	unused := next.names()
	for _, guard := range guards {
		unused = slices.DeleteFunc(unused, func(name string) bool { return name == guard.Name() })
		before, _ := previous.Policy(guard.Name())
		if after, _ := next.Policy(guard.Name()); after != before {
			w.log().Info("resil: policy reloaded", "dependency", guard.Name(), "before", before.String(), "after", after.String())
			err = errors.Join(err, guard.SetPolicy(after))
		}
	}
	if len(unused) > 0 {
		w.log().Warn("resil: the policy file names guards that the service has not asked for", "names", unused)
	}
	return err
}

// swap refuses a file that has lost a guard in use, as one cut short would have.
func (w *Watcher) swap(next *File) (previous *File, guards []*resil.Guard, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, guard := range w.guards {
		name := guard.Name()
		_, covered := next.Policy(name)
		if !covered || slices.Contains(w.file.names(), name) && !slices.Contains(next.names(), name) {
			return nil, nil, fmt.Errorf("%s has lost the policy of %q, which is in use; write %[2]q: {} if it is to have only defaults", w.path, name)
		}
	}
	previous, w.file = w.file, next
	return previous, slices.Clone(w.guards), nil
}
