// Package testterm gives tests a pseudo-terminal.
//
// It stands in for github.com/creack/pty v1.1.24, which hands the kernel a
// stack address as an integer. When the stack moves meanwhile, that opens
// /dev/pts/0, which is someone else's terminal.
package testterm

import (
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// Open returns the user's end, which takes keys and gives what is drawn, and the
// program's. A read of the user's end fails once the program's is closed
// everywhere. Both are closed when the test ends.
func Open(t testing.TB, width, height int) (user, program *os.File) {
	t.Helper()
	user = open(t, "/dev/ptmx")
	number, err := unix.IoctlGetUint32(int(user.Fd()), unix.TIOCGPTN)
	if err != nil {
		t.Fatal(err)
	}
	if err := unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	Resize(t, user, width, height)
	return user, open(t, "/dev/pts/"+strconv.Itoa(int(number)))
}

// Resize sets the terminal's size, and so signals the program.
func Resize(t testing.TB, user *os.File, width, height int) {
	t.Helper()
	if err := unix.IoctlSetWinsize(int(user.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(width), Row: uint16(height)}); err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, path string) *os.File {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Close() })
	return f
}
