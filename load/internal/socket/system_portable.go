//go:build !linux || portable

package socket

import "net"

// system can neither write without waiting nor peek. So every write goes through
// the backlog, and only Read learns that the server has closed the connection.
type system struct {
	net.Conn
}

func newSystem(tcp *net.TCPConn) *system { return &system{tcp} }

func (*system) writeNow([]byte) int { return 0 }

func (*system) beforeRead(first func()) { first() }

func (*system) silent() bool { return true }
