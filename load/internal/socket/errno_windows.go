package socket

import "golang.org/x/sys/windows"

const (
	errProcessFiles = windows.WSAEMFILE
	errSystemFiles  = windows.ERROR_TOO_MANY_OPEN_FILES
	errNoPort       = windows.WSAENOBUFS
	errPortInUse    = windows.WSAEADDRINUSE
	errRefused      = windows.WSAECONNREFUSED
	errReset        = windows.WSAECONNRESET
)
