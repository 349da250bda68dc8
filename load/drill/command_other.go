//go:build !unix

package drill

import (
	"errors"
	"os/exec"
)

// detach refuses: nothing here would heal a fault after this process was killed.
func detach(cmd *exec.Cmd) { cmd.Err = errors.New("they run on Linux and macOS only") }
