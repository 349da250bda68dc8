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
	"time"

	"github.com/resiltop/resiltop/internal/show"
)

// A recording is gzipped JSON lines: a header, then a frame for each snapshot.
const (
	recordingFormat  = "resiltop recording"
	recordingVersion = 1
	maxFrameBytes    = 128 << 20
)

type recordingHeader struct {
	Format  string
	Version int
	Window  time.Duration
	Aliases map[string]string `json:",omitzero"`
}

// recorder writes down the frames that pass through it.
type recorder struct {
	frameSource
	out *gzip.Writer
	err error
}

func newRecorder(frames frameSource, cfg Config) (frameSource, error) {
	r := &recorder{frameSource: frames, out: gzip.NewWriter(cfg.Record)}
	if err := writeLine(r.out, recordingHeader{recordingFormat, recordingVersion, cfg.Window, cfg.Aliases}); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the recording: %w", err), frames.close())
	}
	return r, nil
}

// writeLine flushes, so that a process that is killed leaves whole frames.
func writeLine[T any](out *gzip.Writer, line T) error {
	if err := json.NewEncoder(out).Encode(line); err != nil {
		return err
	}
	return out.Flush()
}

func (r *recorder) next(ctx context.Context) (*frame, error) {
	f, err := r.frameSource.next(ctx)
	if err != nil {
		return nil, err
	}
	if r.err == nil {
		r.err = writeLine(r.out, f)
	}
	// A full disk must be seen, but must not take the dashboard away in an incident.
	if r.err != nil {
		stopped := &reading{At: f.At, Problem: fmt.Sprintf("the recording has stopped (%v); what was written still replays", r.err)}
		f.Sources = append(f.Sources, sourceNews{"recording", []*reading{stopped}})
	}
	return f, nil
}

func (r *recorder) close() error {
	if r.err == nil {
		r.err = r.out.Close()
	}
	if r.err != nil {
		r.err = fmt.Errorf("writing the recording: %w", r.err)
	}
	return errors.Join(r.err, r.frameSource.close())
}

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
	return newFeed(p, tracker{window: header.Window, aliases: header.Aliases}), nil
}

type playback struct {
	file   *os.File
	lines  *bufio.Scanner
	frames int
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
	f := new(frame)
	if err := json.Unmarshal(p.lines.Bytes(), f); err != nil {
		return nil, err
	}
	f.At = f.At.Local()
	for _, news := range f.Sources {
		for _, r := range news.Readings {
			if r == nil {
				return nil, errors.New("a reading is missing")
			}
			r.At = r.At.Local()
			r.makePrintable()
		}
	}
	return f, nil
}

// makePrintable treats the texts that a dialect would have, since a recording
// may come from anyone. The tracker treats the rest.
func (r *reading) makePrintable() {
	for _, e := range r.Edges {
		if e.Breaker != nil {
			e.Breaker.State = BreakerState(show.Text(string(e.Breaker.State)))
		}
		for i, o := range e.Overrides {
			e.Overrides[i] = Override{Setting: show.Text(o.Setting), Configured: show.Text(o.Configured), SecondsLeft: o.SecondsLeft}
		}
	}
}

func (p *playback) close() error { return p.file.Close() }
