package check

import (
	"hash/maphash"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	seenWords = 1 << 20 // 8 MiB
	seenBits  = 5       // for each entry
)

// Seen remembers every secret of a run, so that an answer to one user cannot
// show what another was given. It is a Bloom filter: its size is fixed and it
// forgets nothing, but past a million entries it begins to hide other text too.
// The zero Seen is empty.
type Seen struct {
	allocate sync.Once
	words    atomic.Pointer[[seenWords]atomic.Uint64]
}

var seenSeed = maphash.MakeSeed()

// Add may be called from any goroutine. It keeps no reference to the secret.
func (s *Seen) Add(secret string) {
	if secret == "" || isToken(secret) {
		return
	}
	s.allocate.Do(func() { s.words.Store(new([seenWords]atomic.Uint64)) })
	for spelling := range spellings(secret[:min(len(secret), maxSearched)]) {
		// A long secret goes in as pieces that cover it, so that has needs to try only short lengths.
		for i := 0; i < len(spelling); i += piece {
			end := min(i+piece, len(spelling))
			for word, bit := range s.bits(spelling[max(end-piece, 0):end]) {
				word.Or(bit)
			}
		}
	}
}

// isToken reports a secret that any quote hides by its look, as it does a UUID.
func isToken(secret string) bool {
	return len(secret) >= tokenSize && !strings.ContainsFunc(secret, func(r rune) bool { return r == '.' || needsEscape(r) }) && looksRandom(secret)
}

func (s *Seen) isEmpty() bool { return s == nil || s.words.Load() == nil }

func (s *Seen) has(text string) bool {
	for word, bit := range s.bits(text) {
		if word.Load()&bit == 0 {
			return false
		}
	}
	return true
}

func (s *Seen) bits(text string) iter.Seq2[*atomic.Uint64, uint64] {
	return func(yield func(*atomic.Uint64, uint64) bool) {
		hash, words := maphash.String(seenSeed, text), s.words.Load()
		for i := range uint64(seenBits) {
			if at := hash + i*(hash>>32|1); !yield(&words[at/64%seenWords], 1<<(at%64)) {
				return
			}
		}
	}
}
