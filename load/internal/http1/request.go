package http1

import (
	"strconv"

	"github.com/resiltop/resiltop/load/internal/wire"
)

var lastChunk = []byte("\r\n0\r\n\r\n")

// appendHead adds what goes before the body, and returns what follows it too.
func appendHead(to []byte, r *wire.Request) (head, tail []byte) {
	to = append(append(append(append(to, r.Method...), ' '), r.Path...), " HTTP/1.1\r\n"...)
	for _, f := range r.Header {
		to = append(append(append(append(to, f.Name...), ": "...), f.Value...), "\r\n"...)
	}
	switch length := int64(len(r.Body)); {
	case r.Framing == wire.Sized:
		to = strconv.AppendInt(append(to, "Content-Length: "...), length, 10)
		return append(to, "\r\n\r\n"...), nil
	case r.Framing == wire.Chunked && length > 0:
		to = strconv.AppendInt(append(to, "\r\n"...), length, 16)
		return append(to, "\r\n"...), lastChunk
	case r.Framing == wire.Chunked:
		return to, lastChunk
	}
	return append(to, "\r\n"...), nil
}
