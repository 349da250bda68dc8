//go:build !windows

package socket

import "syscall"

const (
	errProcessFiles = syscall.EMFILE
	errSystemFiles  = syscall.ENFILE
	errNoPort       = syscall.EADDRNOTAVAIL
	errPortInUse    = syscall.EADDRINUSE
	errRefused      = syscall.ECONNREFUSED
	errReset        = syscall.ECONNRESET
)
