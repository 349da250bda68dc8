//go:build unix

package drill

import (
	"os/exec"
	"syscall"
)

// detach keeps Ctrl-C, and a kill of our process group, from a command.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
