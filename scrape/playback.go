package scrape

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/resiltop/resiltop/internal/show"
)

// OpenRecording gives the snapshots of a recording, as fast as they are asked
// for. One that was cut short ends after its last whole snapshot.
func OpenRecording(path string) (Feed, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("opening the recording: %w", err)
	}
	p := &playback{file: file}
	header, err := p.start()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return newFeed(p, newTracker(header.Window, header.Aliases)), nil
}

type playback struct {
	file   *os.File
	lines  *bufio.Scanner
	frames int
	// upgrade is set for a recording of version 1.
	upgrade *upgrade
}

func (p *playback) start() (header recordingHeader, err error) {
	notOurs := fmt.Errorf("%s is not a recording; make one with --record FILE", p.file.Name())
	unzipped, err := gzip.NewReader(p.file)
	if err != nil {
		return header, notOurs
	}
	p.lines = bufio.NewScanner(unzipped)
	p.lines.Buffer(nil, maxFrameBytes)
	p.lines.Split(wholeLines)
	if !p.lines.Scan() {
		return header, notOurs
	}
	// A newer header may not fit, but still gives its format and version.
	err = json.Unmarshal(p.lines.Bytes(), &header)
	if header.Format == recordingFormat && header.Version > recordingVersion {
		return header, fmt.Errorf("%s is a recording of version %d, and this resiltop reads up to %d; use a newer resiltop",
			p.file.Name(), header.Version, recordingVersion)
	}
	if err != nil || header.Format != recordingFormat {
		return header, notOurs
	}
	if header.Version < 2 {
		p.upgrade = new(upgrade)
	}
	return header, nil
}

// wholeLines drops a last line that was cut short.
func wholeLines(data []byte, _ bool) (advance int, line []byte, err error) {
	if end := bytes.IndexByte(data, '\n'); end >= 0 {
		return end + 1, data[:end], nil
	}
	return 0, nil, nil
}

func (p *playback) next(context.Context) (*frame, error) {
	f, err := p.decode()
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s is damaged after %s: %w", p.file.Name(), show.Count(p.frames, "snapshot"), err)
	}
	p.frames++
	return f, err
}

func (p *playback) decode() (*frame, error) {
	if !p.lines.Scan() {
		switch err := p.lines.Err(); {
		case err == nil || errors.Is(err, io.ErrUnexpectedEOF):
			return nil, io.EOF
		case errors.Is(err, bufio.ErrTooLong):
			return nil, fmt.Errorf("the next is over the limit of %d MiB", maxFrameBytes>>20)
		default:
			return nil, err
		}
	}
	line := p.lines.Bytes()
	if err := checkShape(line); err != nil {
		return nil, err
	}
	f := new(frame)
	var err error
	if p.upgrade != nil {
		f, err = p.upgrade.decode(line)
	} else {
		err = json.Unmarshal(line, f)
	}
	if err != nil {
		return nil, err
	}
	return f, f.validate()
}

func (p *playback) close() error { return p.file.Close() }
