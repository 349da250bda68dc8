package main

import (
	"io"
	"os"

	"github.com/resiltop/resiltop/internal/cli"
)

// printable is the result of a command.
type printable interface{ WriteText(io.Writer) error }

func writeResult(w io.Writer, result printable, asJSON bool) error {
	if asJSON {
		return cli.WriteJSON(w, result)
	}
	return result.WriteText(w)
}

// exitStatus is 1 unless the result passed. An error takes precedence, and gives 2.
func exitStatus(err error, passed bool) error {
	if err == nil && !passed {
		return cli.ErrFinding
	}
	return err
}

// runFile is created only once the plan has been checked, so that bad input leaves an earlier file alone.
type runFile struct {
	path string
	file *os.File
}

func (f *runFile) create() (_ io.Writer, err error) {
	f.file, err = os.Create(f.path)
	return f.file, err
}

func (f *runFile) close() error {
	if f.file == nil {
		return nil
	}
	return f.file.Close()
}
