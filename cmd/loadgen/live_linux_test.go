package main

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/charmbracelet/x/vt"

	"github.com/resiltop/resiltop/internal/testterm"
)

func TestLiveViewRedrawsInPlaceAndLeavesOnlyTheReport(t *testing.T) {
	t.Parallel()
	cmd := command(t, "", "run", "--rate", "20", "-z", "2500ms", "--timeout", "30s", startCounter(t, nil).URL)
	terminal, program := testterm.Open(t, 80, 30)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = program, program, program
	if err := errors.Join(cmd.Start(), program.Close()); err != nil {
		t.Fatal(err)
	}
	output, _ := io.ReadAll(terminal) // ends in an error when the command does
	_ = cmd.Wait()
	screen := vt.NewEmulator(80, 30)
	_, _ = screen.Write(output)
	if left := screen.String(); !strings.Contains(string(output), "last second") || strings.Contains(left, "last second") ||
		strings.Count(left, "Poisson arrivals") != 1 || !strings.Contains(left, "200: 50") {
		t.Errorf("the screen ends as:\n%s\nafter:\n%q", left, output)
	}
}
