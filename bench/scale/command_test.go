//go:build linux

package scale

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/resiltop/resiltop/internal/testterm"
)

// buildCommand builds this tree's resiltop.
func buildCommand(b *testing.B) (path string) {
	path = filepath.Join(b.TempDir(), "resiltop")
	cmd := exec.Command("go", "build", "-o", path, "./cmd/resiltop")
	cmd.Dir = "../.."
	if output, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("building resiltop: %v\n%s", err, output)
	}
	return path
}

// A dashboard is the real command, on a pseudo-terminal of 160 by 50.
type dashboard struct {
	pid int
	// firstScreen is the time from its start until it drew a row.
	firstScreen time.Duration
}

// openDashboard returns once the command has drawn the text row.
func openDashboard(b *testing.B, path, row string, args ...string) dashboard {
	user, program := testterm.Open(b, 160, 50)
	cmd := exec.Command(path, args...)
	cmd.Env = []string{"TERM=xterm-256color", "LANG=C.UTF-8"}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = program, program, program
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	began := time.Now()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	_ = program.Close()
	b.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})

	giveUp := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	defer giveUp.Stop()
	var drawn []byte
	for buffer := make([]byte, 1<<16); !bytes.Contains(drawn, []byte(row)); {
		n, err := user.Read(buffer)
		if err != nil {
			b.Fatalf("%s drew no %q. Its last output: %q", path, row, drawn[max(0, len(drawn)-2000):])
		}
		drawn = append(drawn, buffer[:n]...)
	}
	go func() { _, _ = io.Copy(io.Discard, user) }()
	return dashboard{cmd.Process.Pid, time.Since(began)}
}

// cpuSeconds is the time that the command has run for, in user and kernel mode.
func (d dashboard) cpuSeconds(b *testing.B) float64 {
	const ticksPerSecond = 100
	fields := d.fieldsAfter(b, "stat", ") ")
	return (number(b, fields[11]) + number(b, fields[12])) / ticksPerSecond
}

func (d dashboard) peakMB(b *testing.B) float64 {
	return number(b, d.fieldsAfter(b, "status", "VmHWM:")[0]) * 1024 / 1e6
}

func (d dashboard) fieldsAfter(b *testing.B, file, mark string) []string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", d.pid, file))
	_, rest, found := strings.Cut(string(text), mark)
	if !found {
		b.Fatalf("the dashboard has exited (%v)", err)
	}
	return strings.Fields(rest)
}

func number(b *testing.B, text string) float64 {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		b.Fatal(err)
	}
	return n
}
