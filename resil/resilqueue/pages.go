package resilqueue

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
)

// bbolt believes its file. A wrong count or link in a page makes it skip
// messages, or end the process by a fault, a stack overflow or a huge
// allocation. Its own check is no safer, and it falls back on the previous commit
// without a word when a header is damaged. So the pages are checked here first,
// by the layout of its format 2.
const (
	pageHeaderSize   = 16 // number, flags, count of elements, count of further pages
	elementSize      = 16
	bucketHeaderSize = 16 // root page, or 0 if that follows inline; sequence
	metaSize         = 56 // followed by its FNV-1a hash

	branchFlag, leafFlag, freelistFlag = 0x01, 0x02, 0x10
	bucketFlag                         = 0x01 // of an element of a leaf

	longFreelist = math.MaxUint16 // as a count: the real one comes first in the list
	noFreelist   = math.MaxUint64
	maxTreeDepth = 64
)

var native = binary.NativeEndian

// A page is one of bbolt's, together with those that it runs over into.
type page []byte

func (p page) number() uint64   { return native.Uint64(p) }
func (p page) flags() uint16    { return native.Uint16(p[8:]) }
func (p page) count() uint64    { return uint64(native.Uint16(p[10:])) }
func (p page) overflow() uint64 { return uint64(native.Uint32(p[12:])) }

// An element of a branch has a child page. One of a leaf has a value.
type element struct {
	key, value []byte
	child      uint64
	isBucket   bool
}

// elements checks that the keys and values follow the elements without a gap,
// as they are written. A changed count or length breaks that.
func (p page) elements() ([]element, error) {
	end := pageHeaderSize + p.count()*elementSize
	if p.flags() != branchFlag && p.flags() != leafFlag || end > uint64(len(p)) {
		return nil, errors.New("its header is wrong")
	}
	elements := make([]element, p.count())
	for i := range elements {
		at := uint64(pageHeaderSize + i*elementSize)
		word := func(n uint64) uint64 { return uint64(native.Uint32(p[at+4*n:])) }
		e := &elements[i]
		var offset, keySize, valueSize uint64
		if p.flags() == branchFlag {
			offset, keySize, e.child = word(0), word(1), native.Uint64(p[at+8:])
		} else {
			e.isBucket, offset, keySize, valueSize = word(0)&bucketFlag != 0, word(1), word(2), word(3)
		}
		if at+offset != end || keySize == 0 || end+keySize+valueSize > uint64(len(p)) {
			return nil, fmt.Errorf("entry %d is out of place", i)
		}
		e.key, e.value = p[end:][:keySize], p[end+keySize:][:valueSize]
		end += keySize + valueSize
	}
	return elements, nil
}

// A meta is one of the two headers. Commits overwrite them in turn.
type meta struct{ root, freelist, pages, commit uint64 }

// A pageChecker reads a file's pages, and notes that each has exactly one use.
type pageChecker struct {
	file     io.ReaderAt
	pageSize uint64
	used     []bool
}

// checkPages returns what is wrong with the structure of a file, if anything.
func checkPages(file io.ReaderAt, size, pageSize uint64) error {
	c := &pageChecker{file: file, pageSize: pageSize}
	m, err := c.newestMeta()
	if err != nil {
		return err
	}
	if m.pages > size/pageSize {
		return fmt.Errorf("it has %d of its %d pages", size/pageSize, m.pages)
	}
	c.used = make([]bool, m.pages)
	if err := c.checkFreelist(m.freelist); err != nil {
		return err
	}
	if _, _, err := c.checkTree(m.root, 0); err != nil {
		return err
	}
	// A page that is stale can look sound, and leave part of the tree out.
	for number := uint64(2); number < m.pages && m.freelist != noFreelist; number++ {
		if !c.used[number] {
			return fmt.Errorf("page %d is neither free nor linked to", number)
		}
	}
	return nil
}

func (c *pageChecker) newestMeta() (meta, error) {
	var metas [2]meta
	for i := range metas {
		data := make([]byte, metaSize+8)
		if _, err := c.file.ReadAt(data, int64(i)*int64(c.pageSize)+pageHeaderSize); err != nil {
			return meta{}, err
		}
		hash := fnv.New64a()
		hash.Write(data[:metaSize])
		if hash.Sum64() != native.Uint64(data[metaSize:]) {
			return meta{}, fmt.Errorf("header %d does not match its checksum, so the latest change may be lost", i)
		}
		metas[i] = meta{native.Uint64(data[16:]), native.Uint64(data[32:]), native.Uint64(data[40:]), native.Uint64(data[48:])}
	}
	switch {
	case metas[0].commit == metas[1].commit+1:
		return metas[0], nil
	case metas[1].commit == metas[0].commit+1:
		return metas[1], nil
	}
	return meta{}, errors.New("its two headers do not belong together")
}

func (c *pageChecker) use(number uint64) error {
	if number < 2 || number >= uint64(len(c.used)) || c.used[number] {
		return fmt.Errorf("page %d is out of range, or has two uses", number)
	}
	c.used[number] = true
	return nil
}

func (c *pageChecker) read(number uint64) (page, error) {
	if err := c.use(number); err != nil {
		return nil, err
	}
	p, at := make(page, c.pageSize), int64(number*c.pageSize)
	if _, err := c.file.ReadAt(p, at); err != nil {
		return nil, err
	}
	if p.number() != number {
		return nil, fmt.Errorf("page %d is overwritten", number)
	}
	for i := range p.overflow() {
		if err := c.use(number + 1 + i); err != nil {
			return nil, err
		}
	}
	p = append(p, make(page, p.overflow()*c.pageSize)...)
	_, err := c.file.ReadAt(p[c.pageSize:], at+int64(c.pageSize))
	return p, err
}

func (c *pageChecker) checkFreelist(number uint64) error {
	if number == noFreelist {
		return nil
	}
	p, err := c.read(number)
	if err != nil {
		return err
	}
	count, list := p.count(), p[pageHeaderSize:]
	if count == longFreelist {
		count, list = native.Uint64(list), list[8:]
	}
	if p.flags() != freelistFlag || count > uint64(len(list)/8) {
		return fmt.Errorf("page %d is not the list of free pages", number)
	}
	for i := range count {
		if err := c.use(native.Uint64(list[8*i:])); err != nil {
			return err
		}
	}
	return nil
}

// checkTree returns the first and the last key under a page.
func (c *pageChecker) checkTree(number uint64, depth int) (first, last []byte, err error) {
	p, err := c.read(number)
	if err != nil {
		return nil, nil, err
	}
	// Only a new file has an empty page: an empty bucket lies inline.
	if p.count() == 0 && (depth > 0 || p.flags() != leafFlag) {
		return nil, nil, fmt.Errorf("page %d is empty", number)
	}
	return c.checkPage(p, number, depth)
}

func (c *pageChecker) checkPage(p page, number uint64, depth int) (first, last []byte, err error) {
	elements, err := p.elements()
	if err != nil {
		return nil, nil, fmt.Errorf("page %d: %w", number, err)
	}
	for _, e := range elements {
		if bytes.Compare(last, e.key) >= 0 || depth > maxTreeDepth {
			return nil, nil, fmt.Errorf("page %d is out of order", number)
		}
		if last = e.key; first == nil {
			first = e.key
		}
		if e.isBucket {
			err = c.checkBucket(e.value, number, depth+1)
		} else if p.flags() == branchFlag {
			var childFirst []byte
			if childFirst, last, err = c.checkTree(e.child, depth+1); err == nil && !bytes.Equal(childFirst, e.key) {
				err = fmt.Errorf("page %d does not belong under page %d", e.child, number)
			}
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return first, last, nil
}

// checkBucket takes a bucket's value, and the number of the page that has it.
func (c *pageChecker) checkBucket(value []byte, number uint64, depth int) (err error) {
	if len(value) == bucketHeaderSize {
		_, _, err = c.checkTree(native.Uint64(value), depth)
		return err
	}
	if len(value) >= bucketHeaderSize+pageHeaderSize && native.Uint64(value) == 0 {
		inline := page(value[bucketHeaderSize:])
		if inline.flags() == leafFlag && inline.number() == 0 && (inline.count() == 0) == (len(inline) == pageHeaderSize) {
			_, _, err = c.checkPage(inline, number, depth)
			return err
		}
	}
	return fmt.Errorf("page %d has a malformed bucket", number)
}
