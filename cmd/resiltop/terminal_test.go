//go:build linux

package main

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
	"golang.org/x/term"

	"github.com/resiltop/resiltop/internal/testterm"
)

// terminal is the real program, on a pseudo-terminal with an emulator behind it.
type terminal struct {
	t        *testing.T
	cmd      *exec.Cmd
	pty, tty *os.File
	modes    *term.State // as they were before the program
	exited   chan struct{}

	mu       sync.Mutex
	emulator *vt.Emulator
	raw      bytes.Buffer
}

type terminalOptions struct {
	width, height int
	env           []string
	// mute drops the emulator's answers to queries.
	mute  bool
	setUp func(*vt.Emulator)
}

func startTerminal(t *testing.T, o terminalOptions, args ...string) *terminal {
	t.Helper()
	s := &terminal{t: t, emulator: vt.NewEmulator(o.width, o.height), exited: make(chan struct{})}
	if o.setUp != nil {
		o.setUp(s.emulator)
	}
	s.pty, s.tty = testterm.Open(t, o.width, o.height)
	var err error
	if s.modes, err = term.GetState(int(s.tty.Fd())); err != nil {
		t.Fatal(err)
	}
	s.cmd = exec.Command(os.Args[0], args...)
	s.cmd.Env = append([]string{asProgram + "=1", "TERM=xterm-256color", "LANG=C.UTF-8", "GORACE=atexit_sleep_ms=0"}, o.env...)
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr = s.tty, s.tty, s.tty
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := s.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	answers := io.Writer(s.pty)
	if o.mute {
		answers = io.Discard
	}
	var copying, answering sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(s, s.pty) })
	answering.Go(func() { _, _ = io.Copy(answers, s.emulator) })
	go func() {
		_ = s.cmd.Wait()
		close(s.exited)
	}()
	t.Cleanup(func() {
		_ = s.cmd.Process.Kill()
		<-s.exited
		_ = s.tty.Close()
		copying.Wait()
		// The emulator's own Close races with its Read.
		_ = s.emulator.InputPipe().(io.Closer).Close()
		answering.Wait()
	})
	return s
}

// Write takes what the program prints.
func (s *terminal) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.raw.Write(p)
	return s.emulator.Write(p)
}

func (s *terminal) resize(width, height int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	oldHeight := s.emulator.Height()
	s.emulator.Resize(width, height)
	// A frame that was on its way, as over ssh, may end by scrolling within the old height.
	if oldHeight < height {
		_, _ = s.emulator.WriteString(ansi.SetTopBottomMargins(1, oldHeight))
	}
	testterm.Resize(s.t, s.pty, width, height)
}

func (s *terminal) press(keys string) *terminal {
	if _, err := s.pty.WriteString(keys); err != nil {
		s.t.Fatal(err)
	}
	return s
}

// until waits for something to be true of the emulator.
func (s *terminal) until(what string, holds func(e *vt.Emulator) bool) {
	s.t.Helper()
	for giveUp := time.Now().Add(longestWait); ; time.Sleep(40 * time.Millisecond) {
		s.mu.Lock()
		held, screen := holds(s.emulator), ""
		if !held && time.Now().After(giveUp) {
			screen = "\n" + s.emulator.String()
		}
		s.mu.Unlock()
		if held {
			return
		} else if screen != "" {
			s.t.Fatalf("gave up waiting for %s:%s", what, screen)
		}
	}
}

// shows waits until all the texts are on the screen, whatever the spacing.
func (s *terminal) shows(texts ...string) *terminal {
	s.t.Helper()
	looked := -1 // Reading the screen is slow, so it is read only after more output.
	s.until(strings.Join(texts, " and "), func(e *vt.Emulator) bool {
		if looked == s.raw.Len() {
			return false
		}
		looked = s.raw.Len()
		screen := strings.Join(strings.Fields(e.String()), " ")
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(screen, text) })
	})
	return s
}

func (s *terminal) output() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.raw.String()
}

// endsWell waits for the program to exit with 0, and checks that it has put the terminal back.
func (s *terminal) endsWell() {
	s.t.Helper()
	s.until("the program to end on the main screen, with a cursor", func(e *vt.Emulator) bool {
		select {
		case <-s.exited:
			return !e.IsAltScreen() && !e.CursorHidden()
		default:
			return false
		}
	})
	if got := s.cmd.ProcessState.ExitCode(); got != 0 {
		s.t.Errorf("exit status %d, after:\n%q", got, s.output())
	}
	if modes, err := term.GetState(int(s.pty.Fd())); err != nil || !reflect.DeepEqual(modes, s.modes) {
		s.t.Errorf("the terminal's modes were not restored (%v)", err)
	}
}
