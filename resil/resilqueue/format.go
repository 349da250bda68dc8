package resilqueue

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	bolt "go.etcd.io/bbolt"
)

const fileVersion = "2"

// A message is in messages until it is delivered or dropped, under a number
// that grows. Checksums has the same number, so it also shows a message that is
// missing. A message is set aside while causes has its number. Version 1 had no
// checksums.
var (
	metaBucket      = []byte("resilqueue")
	messagesBucket  = []byte("messages")
	checksumsBucket = []byte("checksums")
	causesBucket    = []byte("causes")
	versionKey      = []byte("version")

	numberedBuckets = [][]byte{messagesBucket, checksumsBucket, causesBucket}
)

var errDamaged = errors.New("the stored message is damaged")

func keyOf(id uint64) []byte { return binary.BigEndian.AppendUint64(nil, id) }

// stored is a message as the file has it.
type stored struct {
	Key    []byte    `json:"key"`
	Body   []byte    `json:"body"`
	Queued time.Time `json:"queued"`
}

func encode(m Message) []byte {
	data, _ := json.Marshal(stored{[]byte(m.Key), m.Body, m.Queued}) // Bytes and the present time always encode.
	return data
}

func decode(data []byte) (Message, error) {
	var s stored
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields() // In version 1, a damaged name would pass for an empty body.
	if err := decoder.Decode(&s); err != nil {
		return Message{}, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return Message{Key: string(s.Key), Body: s.Body, Queued: s.Queued}, nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, data []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, data))
}

func putMessage(tx *bolt.Tx, key, data []byte) error {
	return errors.Join(tx.Bucket(messagesBucket).Put(key, data), tx.Bucket(checksumsBucket).Put(key, checksum(key, data)))
}

func getMessage(tx *bolt.Tx, key []byte) (Message, error) {
	data := tx.Bucket(messagesBucket).Get(key)
	if !bytes.Equal(checksum(key, data), tx.Bucket(checksumsBucket).Get(key)) {
		return Message{}, fmt.Errorf("%w: it does not match its checksum", errDamaged)
	}
	return decode(data)
}

// prepare lays out a new file, or checks an old one and brings it up to date.
func prepare(tx *bolt.Tx) error {
	const firstCommit = 2 // bbolt's own two come before it
	meta := tx.Bucket(metaBucket)
	switch name, _ := tx.Cursor().First(); {
	case name == nil && tx.ID() == firstCommit:
		return layOut(tx)
	case meta == nil:
		return errors.New("it is another program's database, or damaged; choose another path")
	}
	version := string(meta.Get(versionKey))
	if version != "1" && version != fileVersion {
		return fmt.Errorf("it has version %q, and this release reads up to version %s; upgrade this program", version, fileVersion)
	}
	if tx.Bucket(messagesBucket) == nil || tx.Bucket(causesBucket) == nil || (tx.Bucket(checksumsBucket) == nil) != (version == "1") {
		return damagedFile(errors.New("its parts do not match its version"))
	}
	if version == "1" {
		return addChecksums(tx)
	}
	return nil
}

func layOut(tx *bolt.Tx) error {
	for _, name := range append([][]byte{metaBucket}, numberedBuckets...) {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(versionKey, []byte(fileVersion))
}

// addChecksums turns version 1 into version 2.
func addChecksums(tx *bolt.Tx) error {
	checksums, err := tx.CreateBucket(checksumsBucket)
	if err != nil {
		return err
	}
	err = tx.Bucket(messagesBucket).ForEach(func(key, data []byte) error { return checksums.Put(key, checksum(key, data)) })
	return errors.Join(err, tx.Bucket(metaBucket).Put(versionKey, []byte(fileVersion)))
}
