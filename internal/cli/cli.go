// Package cli holds what both commands share: exit statuses, signals, the
// version and JSON output.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/resiltop/resiltop/internal/show"
)

// Version is the release that this source belongs to.
const Version = "0.1.0"

// ErrFinding means that a command did its job and has printed a finding.
var ErrFinding = errors.New("there is a finding")

// Main runs a command line and exits. The first interrupt cancels the
// command's context; the second ends the process at once.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	// Left alone, a write to a closed pipe ends the process without a word, and without its clean-up.
	// Ignoring the signal would do too, but child processes would inherit that.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if err := checkDashes(root, os.Args[1:]); err != nil {
		os.Exit(exitStatus(root, err))
	}
	os.Exit(Run(ctx, root))
}

// Run runs a command line and returns its exit status: 0 when all is well, 1
// for a finding, and 2 when the command could not do its job.
func Run(ctx context.Context, root *cobra.Command) int {
	root.Version = Version
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(explainFlag)
	out := &output{Writer: root.OutOrStdout()}
	if !IsTerminal(out.Writer) { // A dashboard needs the terminal's own file.
		root.SetOut(out)
	}
	addCompletion(root)
	requireSubcommand(root)
	err := root.ExecuteContext(ctx)
	switch failed := out.failure(); {
	case failed != nil && (err == nil || errors.Is(err, ErrFinding) || errors.Is(err, failed)):
		// Whatever the command has found, nobody has read it.
		err = fmt.Errorf("writing the output: %w", failed)
	case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))):
		err = errors.New("interrupted before it had finished")
	}
	return exitStatus(root, err)
}

// output remembers the first write that failed, so that no command can overlook one.
type output struct {
	io.Writer
	failed atomic.Pointer[error]
}

func (o *output) Write(p []byte) (int, error) {
	n, err := o.Writer.Write(p)
	if err != nil {
		o.failed.CompareAndSwap(nil, &err)
	}
	return n, err
}

func (o *output) failure() error {
	if err := o.failed.Load(); err != nil {
		return *err
	}
	return nil
}

func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.Example = fmt.Sprintf("  source <(%[1]s completion bash)   # or zsh\n  %[1]s completion fish | source", root.Name())
		}
	}
}

// exitStatus prints the error, unless it is a finding.
func exitStatus(root *cobra.Command, err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, ErrFinding):
		return 1
	}
	// Errors quote files and answers, which may hold escape sequences.
	prefix := root.Name() + ": "
	for line := range strings.SplitSeq(strings.ReplaceAll(err.Error(), "\t", "  "), "\n") {
		fmt.Fprintln(root.ErrOrStderr(), prefix+show.Text(line))
		prefix = ""
	}
	return 2
}

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// WriteJSON writes a result as indented JSON.
func WriteJSON[T any](w io.Writer, result T) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(result)
}
