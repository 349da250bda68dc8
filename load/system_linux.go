//go:build !portable

// This file is the Linux fast path. system_portable.go does the same job
// everywhere else, and on Linux under the build tag "portable".

package load

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/resiltop/resiltop/load/internal/wire"
)

const (
	// minPause is the scheduler's shortest sleep. Waking costs more than sending
	// a request, so at a high rate each waking sends several.
	minPause = 200 * time.Microsecond
	// growthPause needs no more, because the alarm and the answers come through
	// the same poll.
	growthPause = 0
)

// alarm wakes the scheduler. The runtime's timers wait in whole milliseconds,
// which would add half of one to every latency; a timerfd does not.
type alarm struct {
	run  *wire.Run
	fd   uintptr
	file *os.File
	raw  syscall.RawConn
	// rang is the method value of hasRung, which would allocate on each use.
	rang func(fd uintptr) bool

	mu sync.Mutex
	at time.Duration
}

func newAlarm(run *wire.Run) (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating a timer: %w", err)
	}
	a := &alarm{run: run, fd: uintptr(fd), file: os.NewFile(uintptr(fd), "alarm"), at: never}
	a.raw, _ = a.file.SyscallConn() // fails only on a nil file
	a.rang = a.hasRung
	return a, nil
}

// set has the alarm ring at this time, unless it is set for an earlier one.
// Setting the timer clears its last expiry, so it never needs to be read.
func (a *alarm) set(at time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if at >= a.at {
		return
	}
	a.at = at
	after := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(at-a.run.Now(), 1)))}
	_, _, _ = syscall.RawSyscall6(unix.SYS_TIMERFD_SETTIME, a.fd, 0, uintptr(unsafe.Pointer(&after)), 0, 0, 0)
}

// wait returns once the alarm has rung, and leaves it unset.
func (a *alarm) wait() { _ = a.raw.Read(a.rang) }

func (a *alarm) hasRung(uintptr) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.run.Now() < a.at {
		return false
	}
	a.at = never
	return true
}

func (a *alarm) close() { _ = a.file.Close() }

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
