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

	// These are method values, which would allocate on each use.
	receive func(fd uintptr) bool
	send    func(fd uintptr)
	in, out transfer
	wait    func(fd uintptr) bool
	first   func() // wait's argument
}

// transfer is the argument and the results of one call.
type transfer struct {
	bytes []byte
	n     int
	errno syscall.Errno
}

func (t *transfer) do(call, fd, flags uintptr) {
	n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(t.bytes))), uintptr(len(t.bytes)), flags, 0, 0)
	if t.n, t.errno = int(n), errno; errno != 0 {
		t.n = 0
	}
}

func newSystem(tcp *net.TCPConn) *system {
	s := &system{Conn: tcp}
	s.raw, _ = tcp.SyscallConn() // fails only on a nil connection
	_ = s.raw.Control(func(fd uintptr) { s.fd = fd })
	s.send = func(fd uintptr) { s.out.do(unix.SYS_SENDTO, fd, unix.MSG_NOSIGNAL) }
	s.receive = func(fd uintptr) bool {
		s.in.do(unix.SYS_RECVFROM, fd, 0)
		return s.in.errno != unix.EAGAIN
	}
	s.wait = func(uintptr) bool {
		first := s.first
		if s.first = nil; first != nil {
			first()
		}
		return first == nil
	}
	return s
}

// await runs first from inside the runtime's read loop, which forgets earlier
// wake-ups as it begins. So it can go straight to waiting, and miss none.
func (s *system) await(first func()) {
	if s.first = first; s.raw.Read(s.wait) != nil && s.first != nil {
		s.wait(0)
	}
}

func (s *system) Read(p []byte) (int, error) {
	s.in.bytes = p
	switch err := s.raw.Read(s.receive); {
	case err != nil:
		return 0, err
	case s.in.errno != 0:
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: s.in.errno}
	case s.in.n == 0:
		return 0, io.EOF
	}
	return s.in.n, nil
}

// writeNow returns how much the socket took without waiting.
func (s *system) writeNow(p []byte) int {
	s.out = transfer{bytes: p}
	_ = s.raw.Control(s.send)
	return s.out.n
}

// A peek changes nothing, so it needs no guard against a close at the same time.
func (s *system) silent() bool {
	var one [1]byte
	peek := transfer{bytes: one[:]}
	peek.do(unix.SYS_RECVFROM, s.fd, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	return peek.errno == unix.EAGAIN
}
