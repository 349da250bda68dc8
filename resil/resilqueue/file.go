package resilqueue

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
)

// A file is the queue on disk. Every change is synced before it returns.
type file struct {
	*database

	writing sync.Mutex // held for the writing of a batch

	mu     sync.Mutex
	lastID uint64
	next   *batch
}

// A batch is the messages that arrived while the one before was being written.
type batch struct {
	messages map[uint64][]byte
	written  sync.Once
	err      error
}

// openFile also lists the messages, oldest first. It changes no file that it refuses.
func openFile(path string) (f *file, waiting, aside []*entry, err error) {
	f = new(file)
	if f.database, err = openDatabase(path); err != nil {
		return nil, nil, nil, err
	}
	err = f.update(func(tx *bolt.Tx) (err error) {
		if err = prepare(tx); err == nil {
			waiting, aside, err = f.scan(tx)
		}
		return err
	})
	if err != nil {
		_ = f.close()
		return nil, nil, nil, err
	}
	return f, waiting, aside, nil
}

// scan lists every number that any bucket has, so that no loss goes unnoticed.
func (f *file) scan(tx *bolt.Tx) (waiting, aside []*entry, err error) {
	ids := map[uint64]bool{}
	for _, name := range numberedBuckets {
		err := tx.Bucket(name).ForEach(func(key, value []byte) error {
			if len(key) != 8 || binary.BigEndian.Uint64(key) > math.MaxInt64 || value == nil && tx.Bucket(name).Bucket(key) != nil {
				return damagedFile(fmt.Errorf("%s has the stray entry %.16x", name, key))
			}
			ids[binary.BigEndian.Uint64(key)] = true
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		f.lastID = id
		key := keyOf(id)
		e := &entry{id: id, size: int64(len(tx.Bucket(messagesBucket).Get(key))), queued: time.Now()}
		if m, err := getMessage(tx, key); err == nil { // A damaged one is set aside when its turn comes.
			e.queued = m.Queued
		}
		if tx.Bucket(causesBucket).Get(key) != nil {
			aside = append(aside, e)
		} else {
			waiting = append(waiting, e)
		}
	}
	return waiting, aside, nil
}

// add shares one sync among concurrent callers, who all come at once in an
// outage. bbolt's Batch would commit on a goroutine where nothing can recover.
func (f *file) add(data []byte) (id uint64, err error) {
	f.mu.Lock()
	if f.next == nil {
		f.next = &batch{messages: map[uint64][]byte{}}
	}
	f.lastID++
	b, id := f.next, f.lastID
	b.messages[id] = data
	f.mu.Unlock()
	b.written.Do(func() { b.err = f.write(b) })
	return id, b.err
}

func (f *file) write(b *batch) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	f.mu.Lock()
	f.next = nil
	f.mu.Unlock()
	return f.update(func(tx *bolt.Tx) error {
		for _, id := range slices.Sorted(maps.Keys(b.messages)) {
			if err := putMessage(tx, keyOf(id), b.messages[id]); err != nil {
				return err
			}
		}
		return nil
	})
}

// read returns a message and, if it is set aside, why. The error is errDamaged
// if the fault is in this message alone.
func (f *file) read(id uint64) (m Message, cause string, err error) {
	err = f.view(func(tx *bolt.Tx) (err error) {
		cause = string(tx.Bucket(causesBucket).Get(keyOf(id)))
		m, err = getMessage(tx, keyOf(id))
		return err
	})
	return m, cause, err
}

func (f *file) remove(id uint64) error {
	return f.update(func(tx *bolt.Tx) (err error) {
		for _, name := range numberedBuckets {
			err = errors.Join(err, tx.Bucket(name).Delete(keyOf(id)))
		}
		return err
	})
}

func (f *file) setAside(id uint64, cause error) error {
	text := fmt.Appendf(nil, "%.500v", cause)
	return f.update(func(tx *bolt.Tx) error { return tx.Bucket(causesBucket).Put(keyOf(id), text) })
}

func (f *file) bringBack(id uint64) error {
	return f.update(func(tx *bolt.Tx) error { return tx.Bucket(causesBucket).Delete(keyOf(id)) })
}
