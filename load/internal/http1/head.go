package http1

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"

	"github.com/resiltop/resiltop/load/internal/wire"
)

const version = "HTTP/1."

// head is what an answer's header says of its body and its connection.
type head struct {
	status wire.Status
	length int64 // -1 when not given
	// encoded means any transfer coding, and chunked that the last one is.
	encoded, chunked bool
	closes           bool
	// old is HTTP/1.0, which closes unless it says otherwise.
	old bool
}

func parseStatusLine(line []byte) (head, error) {
	minor, isHTTP := bytes.CutPrefix(line, []byte(version))
	if !isHTTP || len(minor) == 0 {
		return head{}, errNotHTTP
	}
	code, _, _ := bytes.Cut(trim(minor[1:]), []byte(" "))
	status, err := strconv.Atoi(string(code))
	if err != nil || status < 100 || status > 999 {
		return head{}, errBadHeader
	}
	old := minor[0] == '0'
	return head{status: wire.Status(status), length: -1, old: old, closes: old || status == http.StatusSwitchingProtocols}, nil
}

// note takes in one field. The three that matter are all lists.
func (h *head) note(name, value []byte) error {
	switch {
	case is(name, "content-length"):
		for item := range bytes.SplitSeq(value, []byte(",")) {
			length, err := strconv.ParseUint(string(trim(item)), 10, 63)
			if err != nil || h.length >= 0 && h.length != int64(length) {
				return errBadHeader
			}
			h.length = int64(length)
		}
	case is(name, "transfer-encoding"):
		for item := range bytes.SplitSeq(value, []byte(",")) {
			if item = trim(item); len(item) > 0 && !is(item, "identity") {
				h.encoded, h.chunked = true, is(item, "chunked")
			}
		}
	case is(name, "connection"):
		for item := range bytes.SplitSeq(value, []byte(",")) {
			if item = trim(item); is(item, "close") {
				h.closes, h.old = true, false
			} else if h.old && is(item, "keep-alive") {
				h.closes = false
			}
		}
	}
	return nil
}

func (h *head) hasBody(method string) bool {
	return method != http.MethodHead && h.status >= 200 && h.status != http.StatusNoContent && h.status != http.StatusNotModified
}

func is(text []byte, word string) bool {
	return len(text) == len(word) && strings.EqualFold(string(text), word)
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' }

// trim is bytes.Trim without its setting up, which shows in a profile.
func trim(text []byte) []byte {
	for len(text) > 0 && isSpace(text[0]) {
		text = text[1:]
	}
	for len(text) > 0 && isSpace(text[len(text)-1]) {
		text = text[:len(text)-1]
	}
	return text
}
