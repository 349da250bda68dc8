package check

import (
	"encoding/binary"
	"encoding/json"
	"math/bits"
	"strconv"
)

// This file reads JSON in one pass, which both validates it and finds a value.
// tidwall/gjson needs two, which is more than a check may cost; without the
// first it finds values in a body that breaks off half way.
//
// Each skip function takes the index at which something begins, and returns
// the index after it, or bad.

const (
	bad      = -1
	maxDepth = 1000
)

// search looks for one path in a JSON text.
type search struct {
	text []byte
	// valid lets the search stop at the value, since an earlier one read it all.
	valid bool
	// camelCase lets a key of the path match its lowerCamelCase form too.
	camelCase bool
	found     []byte
	// length is that of the list at which a path that ends in Length arrived.
	length int
}

// find reports whether the text is JSON.
func (s *search) find(path Path) bool {
	s.length = -1
	end := s.follow(skipSpace(s.text, 0), path)
	return s.valid || end != bad && skipSpace(s.text, end) == len(s.text)
}

// follow skips the value at i, and goes into the item that the path names.
func (s *search) follow(i int, path Path) int {
	text, open := s.text, at(s.text, i)
	if len(path) == 0 || open != '{' && open != '[' {
		end := skipValue(text, i)
		if len(path) == 0 && end != bad {
			s.found = text[i:end]
		}
		return end
	}
	wanted, count, followed := -1, 0, false
	if open == '[' {
		wanted = position(path[0])
	}
	for i = skipSpace(text, i+1); count > 0 || at(text, i) != closing(open); {
		onPath := count == wanted
		if open == '{' {
			key := i
			if i = skipString(text, i); i == bad {
				return bad
			}
			onPath = !followed && s.matches(unquote(text[key:i]), path[0])
			i = skipColon(text, i)
		}
		if !onPath {
			i = skipValue(text, i)
		} else if i, followed = s.follow(i, path[1:]), true; s.valid {
			return i
		}
		count++
		if i = skipSpace(text, i); at(text, i) != ',' {
			break
		}
		i = skipSpace(text, i+1)
	}
	if at(text, i) != closing(open) {
		return bad
	}
	if open == '[' && path[0] == Length {
		s.length = count
	}
	return i + 1
}

func (s *search) matches(key, wanted string) bool {
	if key == wanted || !s.camelCase {
		return key == wanted
	}
	n := 0
	for i := range len(wanted) {
		c := wanted[i]
		if c == '_' {
			continue
		}
		if i > 0 && wanted[i-1] == '_' && 'a' <= c && c <= 'z' {
			c -= 'a' - 'A'
		}
		if n == len(key) || key[n] != c {
			return false
		}
		n++
	}
	return n == len(key)
}

// position is -1 for a key that is not a place in a list.
func position(key string) int {
	if key == "" || !isDigit(key[0]) {
		return -1
	}
	n, err := strconv.Atoi(key)
	if err != nil {
		return -1
	}
	return n
}

// unquote allocates only for a string with an escape in it.
func unquote(quoted []byte) string {
	for _, c := range quoted {
		if c == '\\' {
			var text string
			_ = json.Unmarshal(quoted, &text) // skipString has passed it
			return text
		}
	}
	return view(quoted[1 : len(quoted)-1])
}

// at is 0 outside the text, and so at bad. No JSON has that byte.
func at(text []byte, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

func closing(open byte) byte { return open + 2 } // of both { and [

func isDigit(c byte) bool { return c-'0' <= 9 }

func skipSpace(text []byte, i int) int {
	for c := at(text, i); c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r'); c = at(text, i) {
		i++
	}
	return i
}

func skipColon(text []byte, i int) int {
	if i = skipSpace(text, i); at(text, i) != ':' {
		return bad
	}
	return skipSpace(text, i+1)
}

// skipValue keeps its own stack, which is quicker than calling itself. Most of a
// body is short strings, so keys and values go through one loop that reads those in place.
func skipValue(text []byte, i int) int {
	var room [16]byte
	outer := room[:0]
	var closer byte // of the innermost list or object, or 0
	for isKey := false; ; {
		switch c := at(text, i); {
		case c == '"':
			if end := plainRun(text, i+1); at(text, end) == '"' {
				i = end + 1
			} else {
				i = skipString(text, i)
			}
			if isKey {
				if isKey = false; at(text, i) != ':' {
					i = skipSpace(text, i)
				}
				if at(text, i) != ':' {
					return bad
				}
				i++
				continue
			}
		case c <= ' ':
			if next := skipSpace(text, i); next != i {
				i = next
				continue
			}
			return bad
		case isKey:
			return bad
		case c == '{' || c == '[':
			if i = skipSpace(text, i+1); at(text, i) == closing(c) {
				i++
				break
			}
			if outer, closer, isKey = append(outer, closer), closing(c), c == '{'; len(outer) > maxDepth {
				return bad
			}
			continue
		case c <= '9':
			i = skipNumber(text, i)
		case c == 't':
			i = skipWord(text, i, "true")
		case c == 'f':
			i = skipWord(text, i, "false")
		default:
			i = skipWord(text, i, "null")
		}
		for {
			if closer == 0 {
				return i
			}
			if at(text, i) != ',' {
				i = skipSpace(text, i)
			}
			if c := at(text, i); c == ',' {
				i, isKey = i+1, closer == '}'
				break
			} else if c != closer {
				return bad
			}
			i, closer, outer = i+1, outer[len(outer)-1], outer[:len(outer)-1]
		}
	}
}

// plainRun goes eight bytes at a time to the first quote, backslash or control
// character. It stops short of that in the text's last seven bytes.
func plainRun(text []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(text); i += 8 {
		w := binary.LittleEndian.Uint64(text[i : i+8])
		if stops := (((w ^ '"'*ones) - ones) | ((w ^ '\\'*ones) - ones) | (w - ' '*ones)) &^ w & highs; stops != 0 {
			return i + bits.TrailingZeros64(stops)>>3
		}
	}
	return i
}

func skipWord(text []byte, i int, word string) int {
	if end := i + len(word); end <= len(text) && string(text[i:end]) == word {
		return end
	}
	return bad
}

func skipString(text []byte, i int) int {
	if at(text, i) != '"' {
		return bad
	}
	for i++; ; {
		i = plainRun(text, i)
		switch c := at(text, i); {
		case c == '"':
			return i + 1
		case c == '\\':
			if i = skipEscape(text, i); i == bad {
				return bad
			}
		case c < ' ':
			return bad
		default:
			i++
		}
	}
}

func skipEscape(text []byte, i int) int {
	switch at(text, i+1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 2
	case 'u':
		for digit := i + 2; digit < i+6; digit++ {
			if c := at(text, digit); !isDigit(c) && (c|0x20)-'a' > 5 {
				return bad
			}
		}
		return i + 6
	}
	return bad
}

func skipNumber(text []byte, i int) int {
	if at(text, i) == '-' {
		i++
	}
	if at(text, i) == '0' {
		i++
	} else {
		i = skipDigits(text, i)
	}
	if at(text, i) == '.' {
		i = skipDigits(text, i+1)
	}
	if at(text, i)|0x20 == 'e' {
		if i++; at(text, i) == '+' || at(text, i) == '-' {
			i++
		}
		i = skipDigits(text, i)
	}
	return i
}

// skipDigits wants at least one.
func skipDigits(text []byte, i int) int {
	if !isDigit(at(text, i)) {
		return bad
	}
	for i++; isDigit(at(text, i)); i++ {
	}
	return i
}
