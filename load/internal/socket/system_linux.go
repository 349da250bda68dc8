//go:build !portable

// This file is the Linux fast path. system_portable.go does the same job
// everywhere else, and on Linux under the build tag "portable".

package socket

import (
	"io"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// system makes its own system calls, without telling Go's scheduler, because
// the socket never blocks. Telling it would wake the runtime's monitor thread.
type system struct {
	net.Conn
	raw syscall.RawConn
	fd  uintptr

	// step is the method value of receive, which would allocate on each use.
	step func(fd uintptr) bool
	// These are receive's arguments and results.
	first func()
	into  []byte
	n     int
	errno syscall.Errno
}

func newSystem(tcp *net.TCPConn) *system {
	s := &system{Conn: tcp}
	s.raw, _ = tcp.SyscallConn() // fails only on a nil connection
	_ = s.raw.Control(func(fd uintptr) { s.fd = fd })
	s.step = s.receive
	return s
}

func rawCall(call, fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

func (s *system) beforeRead(first func()) { s.first = first }

func (s *system) Read(p []byte) (int, error) {
	s.into = p
	switch err := s.raw.Read(s.step); {
	case err != nil && s.first != nil:
		s.receive(s.fd)
		return 0, err
	case err != nil:
		return 0, err
	case s.errno != 0:
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: s.errno}
	case s.n == 0:
		return 0, io.EOF
	}
	return s.n, nil
}

// receive returns false to wait until there is something to read. The runtime's
// read loop forgets earlier wake-ups as it begins, so first runs inside it: the
// loop can then go straight to waiting, and miss no answer to what first wrote.
func (s *system) receive(fd uintptr) bool {
	if first := s.first; first != nil {
		s.first = nil
		first()
		return false
	}
	s.n, s.errno = readSocket(fd, s.into)
	return s.errno != unix.EAGAIN
}

// writeNow returns how much the socket took without waiting. The caller keeps it
// from closing meanwhile.
func (s *system) writeNow(p []byte) int {
	n, _ := writeSocket(s.fd, p)
	return n
}

// A peek changes nothing, so it needs no guard against a close at the same time.
func (s *system) silent() bool {
	var one [1]byte
	_, errno := rawCall(unix.SYS_RECVFROM, s.fd, one[:], unix.MSG_PEEK|unix.MSG_DONTWAIT)
	return errno == unix.EAGAIN
}
