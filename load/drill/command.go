package drill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	commandTimeout = time.Minute
	// shownOutput is how much of a failed command's output its error holds.
	shownOutput = 1000

	// watchdog heals unless it is dismissed before its pipe closes, as the pipe
	// does when this process dies. The line comes in a variable, to keep it out
	// of the list of processes.
	watchdog = `trap : HUP INT TERM; read -r word; [ "$word" = healed ] || exec sh -c "$DRILL_LINE"`
	// runLine holds that pipe open on descriptor 3, so that a heal never comes
	// before the end of its inject. The line and its daemons do not get it.
	runLine = `sh -c "$DRILL_LINE" 3>&-; exit $?`
)

// inject puts the fault on, and returns the way to heal it. Heal also runs if
// Inject fails half-way, or if this process is killed.
func (c *Command) inject() (heal func() error, err error) {
	listen, tell, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer listen.Close()
	if c.Confirm != "" && c.run(c.Confirm, tell) == nil {
		return nil, errors.Join(fmt.Errorf("the confirm command for %s %s succeeds before the fault; it must succeed only while that is on", c.Dependency, c.Fault), tell.Close())
	}
	dog := c.shell(context.Background(), watchdog, c.Heal)
	dog.Stdin = listen
	if err := dog.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("commands need sh: %w", err), tell.Close())
	}
	heal = func() error {
		err := c.run(c.Heal, tell)
		_, _ = io.WriteString(tell, "healed\n") // If the watchdog is gone, there is nothing to dismiss.
		_ = tell.Close()
		_ = dog.Wait()
		if err != nil {
			return fmt.Errorf("the heal command for %s %s failed, so the fault may still be on: %w", c.Dependency, c.Fault, err)
		}
		return nil
	}
	if err := c.run(c.Inject, tell); err != nil {
		return nil, errors.Join(fmt.Errorf("the inject command for %s %s failed: %w", c.Dependency, c.Fault, err), heal())
	}
	if c.Confirm == "" {
		return heal, nil
	}
	if err := c.run(c.Confirm, tell); err != nil {
		return nil, errors.Join(fmt.Errorf("the confirm command for %s %s finds no fault: %w", c.Dependency, c.Fault, err), heal())
	}
	return heal, nil
}

func (c *Command) run(line string, hold *os.File) error {
	// A pipe would break under a line that outlives this process.
	output, err := os.CreateTemp("", "drill-")
	if err != nil {
		return err
	}
	defer output.Close()
	_ = os.Remove(output.Name())
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	cmd := c.shell(ctx, runLine, line)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = output, output, []*os.File{hold}
	if err = cmd.Run(); err == nil {
		return nil
	} else if ctx.Err() != nil {
		err = fmt.Errorf("it had not ended after %s", commandTimeout)
	}
	said, _ := io.ReadAll(io.NewSectionReader(output, 0, shownOutput))
	return errors.New(strings.TrimSpace(err.Error() + "\n" + string(said)))
}

func (c *Command) shell(ctx context.Context, script, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-c", script)
	cmd.Dir = c.Dir
	cmd.Env = append(cmd.Environ(), "DRILL_LINE="+line)
	detach(cmd)
	return cmd
}
