package dialect

import "sync"

// idSet is a set of series. Their IDs are hashes already, and a map, which would
// hash them again, took a twelfth of the time of reading a page.
type idSet struct {
	slots []uint64 // a power of two; 0 is free
	count int
}

var idSets = sync.Pool{New: func() any { return &idSet{slots: make([]uint64, 1024)} }}

// add reports whether the ID is new.
func (s *idSet) add(id uint64) bool {
	if s.count > len(s.slots)/2 {
		old := s.slots
		s.slots, s.count = make([]uint64, 2*len(old)), 0
		for _, kept := range old {
			if kept != 0 {
				s.add(kept)
			}
		}
	}
	id = max(id, 1)
	for i := id; ; i++ {
		switch slot := &s.slots[i&uint64(len(s.slots)-1)]; *slot {
		case id:
			return false
		case 0:
			*slot, s.count = id, s.count+1
			return true
		}
	}
}

func (s *idSet) release() {
	clear(s.slots)
	s.count = 0
	idSets.Put(s)
}
