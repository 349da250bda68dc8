//go:build !portable

// This file is the Linux fast path. system_portable.go does the same job
// everywhere else, and on Linux under the build tag "portable".

package load

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// socket is a TCP connection that can tell whether the server has closed it.
//
// A net.Conn reads before it waits, and right after a request that read always
// finds nothing. A socket writes the request from inside the runtime's read
// loop instead, so it can go straight to waiting and miss no wake-up.
type socket struct {
	net.Conn
	raw syscall.RawConn
	fd  uintptr
	// answered means that the server has no reason left to speak first.
	answered        bool
	deadline, armed time.Time

	// step is the method value of advance, which would allocate on each use.
	step func(fd uintptr) bool
	// These are advance's arguments and results.
	request, into []byte
	n             int
	errno         syscall.Errno
}

func newSocket(tcp *net.TCPConn) *socket {
	s := &socket{Conn: tcp}
	s.raw, _ = tcp.SyscallConn() // fails only on a nil connection
	s.step = s.advance
	_ = s.raw.Control(func(fd uintptr) { s.fd = fd })
	return s
}

// expireAt leaves an earlier read deadline in place, and Read moves it when it
// passes. That is one change of a timer for each timeout, not for each request.
func (s *socket) expireAt(deadline time.Time) {
	if s.deadline = deadline; s.armed.IsZero() || deadline.Before(s.armed) {
		s.arm()
	}
}

func (s *socket) arm() {
	s.armed = s.deadline
	_ = s.SetReadDeadline(s.deadline)
}

func (s *socket) Write(p []byte) (int, error) {
	_ = s.SetWriteDeadline(s.deadline)
	return s.Conn.Write(p)
}

// ask has the next Read write a request first, and report a failure.
func (s *socket) ask(request []byte) {
	if s.answered {
		s.request = request
	} else {
		_, _ = s.Write(request)
	}
}

func (s *socket) Read(p []byte) (int, error) {
	s.into = p
	switch err := s.raw.Read(s.step); {
	case err != nil && s.armed.Before(s.deadline): // an earlier request's deadline
		s.arm()
		return s.Read(p)
	case err != nil:
		return 0, err
	case s.request != nil: // the socket took only part of it
		_, _ = s.Write(s.request)
		s.request = nil
		return s.Read(p)
	case s.errno != 0:
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: s.errno}
	case s.n == 0:
		return 0, io.EOF
	}
	s.answered = true
	return s.n, nil
}

// advance returns false to wait until there is something to read. It leaves in
// s.request what it could not write at once.
func (s *socket) advance(fd uintptr) bool {
	if s.request == nil {
		s.n, s.errno = transfer(unix.SYS_RECVFROM, fd, s.into, 0)
		return s.errno != unix.EAGAIN
	}
	if n, _ := transfer(unix.SYS_SENDTO, fd, s.request, unix.MSG_NOSIGNAL); n < len(s.request) {
		s.request = s.request[n:]
		return true
	}
	s.request = nil
	return false
}

// transfer does not tell the scheduler, because the socket never blocks.
func transfer(call, fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

func (s *socket) rest() {}

// usable reports whether the server has been silent since its last answer. A
// peek changes nothing, so it needs no guard against a close at the same time.
func (s *socket) usable() bool {
	var one [1]byte
	_, errno := transfer(unix.SYS_RECVFROM, s.fd, one[:], unix.MSG_PEEK|unix.MSG_DONTWAIT)
	return errno == unix.EAGAIN
}

func (s *socket) close() { _ = s.Close() }

// growthPause can be short, because the alarm and the answers come through the
// same poll.
const growthPause = 50 * time.Microsecond

// alarm wakes the scheduler. The runtime's timers wait in whole milliseconds,
// which would add half of one to every latency; a timerfd does not.
type alarm struct {
	file    *os.File
	raw     syscall.RawConn
	release func() bool

	step  func(fd uintptr) bool
	after unix.ItimerSpec
	armed bool
}

func newAlarm(ctx context.Context) (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating a timer: %w", err)
	}
	a := &alarm{file: os.NewFile(uintptr(fd), "alarm")}
	a.raw, _ = a.file.SyscallConn() // fails only on a nil file
	a.step = a.advance
	a.release = context.AfterFunc(ctx, func() { _ = a.file.Close() })
	return a, nil
}

// sleep may return early, and does once the context has ended.
func (a *alarm) sleep(d time.Duration) {
	a.after.Value, a.armed = unix.NsecToTimespec(int64(max(d, 1))), false
	_ = a.raw.Read(a.step)
}

// advance sets the timer and waits once. Setting it clears the last expiry,
// so nothing needs to be read.
func (a *alarm) advance(fd uintptr) bool {
	if a.armed {
		return true
	}
	a.armed = true
	_, _, errno := syscall.RawSyscall6(unix.SYS_TIMERFD_SETTIME, fd, 0, uintptr(unsafe.Pointer(&a.after)), 0, 0, 0)
	return errno != 0
}

func (a *alarm) close() {
	a.release()
	_ = a.file.Close()
}

// reserveFiles grows the process's table of file descriptors before the run.
// Each time the kernel doubles it, socket(2) stalls for many milliseconds.
func reserveFiles(connections int) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return
	}
	const others = 32
	highest := min(uint64(connections)+others, limit.Cur-1, 1<<20)
	if fd, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, int(highest)); err == nil {
		_ = unix.Close(fd)
	}
}
