//go:build !portable && !race

package socket

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func readSocket(fd uintptr, p []byte) (int, syscall.Errno) {
	return rawCall(unix.SYS_RECVFROM, fd, p, 0)
}

func writeSocket(fd uintptr, p []byte) (int, syscall.Errno) {
	return rawCall(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL)
}
