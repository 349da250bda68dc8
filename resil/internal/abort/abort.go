// Package abort takes back an HTTP response that has begun.
package abort

import (
	"net"
	"net/http"
	"runtime"
	"time"
)

// Response ends a response in a way that every client takes for an error. Under
// a server it does not return.
func Response(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	blocked := control.SetWriteDeadline(time.Unix(1, 0)) == nil
	if !r.ProtoAtLeast(1, 1) {
		// An HTTP/1.0 body ends with its connection, so only a reset tells.
		if conn, _, err := control.Hijack(); err == nil {
			if tcp, ok := conn.(*net.TCPConn); ok {
				_ = tcp.SetLinger(0)
			}
			_ = conn.Close()
		}
	}
	switch {
	case r.Context().Value(http.ServerContextKey) == nil:
	case blocked:
		panic(http.ErrAbortHandler)
	default:
		// Middleware further out could recover from a panic, and end the response cleanly.
		runtime.Goexit()
	}
}
