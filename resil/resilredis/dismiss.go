package resilredis

import (
	"bytes"
	"errors"
	"net"
	"syscall"
)

// go-redis has no call that closes an idle connection, but it drops one on which a
// write fails. So a ping with this text takes one from the pool, and fails unsent.
const dismissal = "resil: this connection is surplus"

var errDismissed = errors.New("the pool has shrunk")

type socket struct{ net.Conn }

var dismissalPing = []byte("*2\r\n$4\r\nping\r\n$33\r\n" + dismissal + "\r\n")

func (s socket) Write(p []byte) (int, error) {
	if bytes.Equal(p, dismissalPing) {
		return 0, errDismissed
	}
	return s.Conn.Write(p)
}

// NetConn lets go-redis look through the wrapper, as it does through TLS.
func (s socket) NetConn() net.Conn { return s.Conn }

// dismissable keeps the interface by which go-redis finds that the server has closed a connection.
func dismissable(conn net.Conn) net.Conn {
	if system, ok := conn.(syscall.Conn); ok {
		return struct {
			socket
			syscall.Conn
		}{socket{conn}, system}
	}
	return socket{conn}
}
