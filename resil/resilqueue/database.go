package resilqueue

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// lockWait is how long to wait for another holder of the file, and for bbolt's own locks.
const lockWait = time.Second

func damagedFile(cause error) error {
	return fmt.Errorf("it is damaged or cut short (%w); restore it, or move it away to start empty", cause)
}

// A database is a bbolt file whose damage gives errors, and no crash.
type database struct {
	mu sync.Mutex
	db *bolt.DB
	// broken is set after a panic, which may have left bbolt's locks taken.
	broken error
}

func openDatabase(path string) (*database, error) {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		if err := checkDatabase(path); err != nil {
			return nil, err
		}
	}
	db, err := openBolt(path, false)
	return &database{db: db}, err
}

var errInUse = errors.New("it is already open; give each queue and each process a file of its own")

func openBolt(path string, readOnly bool) (*bolt.DB, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockWait, ReadOnly: readOnly})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, errInUse
	}
	return db, err
}

// checkDatabase opens the file read-only, which keeps writers out and trusts
// nothing but the headers.
func checkDatabase(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	db, err := openBolt(path, true)
	if _, system := errors.AsType[syscall.Errno](err); system || errors.Is(err, errInUse) {
		return err
	} else if err != nil {
		return damagedFile(err)
	}
	defer db.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := checkPages(file, uint64(info.Size()), uint64(db.Info().PageSize)); err != nil {
		return damagedFile(err)
	}
	return nil
}

func (d *database) view(read func(*bolt.Tx) error) error    { return d.transact(d.db.View, read) }
func (d *database) update(write func(*bolt.Tx) error) error { return d.transact(d.db.Update, write) }

// transact survives a file that is damaged while it is open: bbolt has it
// mapped into memory, and panics or faults.
func (d *database) transact(begin func(func(*bolt.Tx) error) error, body func(*bolt.Tx) error) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.broken != nil {
		return d.broken
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if value := recover(); value != nil {
			d.broken = damagedFile(fmt.Errorf("%v", value))
			err = d.broken
		}
	}()
	return begin(body)
}

func (d *database) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.broken == nil {
		return d.db.Close()
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_ = d.db.Close()
	}()
	select {
	case <-closed:
	case <-time.After(lockWait):
	}
	return d.broken
}
