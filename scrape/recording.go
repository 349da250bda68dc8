package scrape

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/measure"
)

// A recording is gzipped JSON lines: a header, then a frame for each snapshot.
const (
	recordingFormat  = "resiltop recording"
	recordingVersion = 2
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
		stopped := &measure.Reading{At: f.At, Problem: fmt.Sprintf("the recording has stopped (%v); what was written still replays", r.err)}
		f.Sources = append(f.Sources, sourceReadings{"recording", []*measure.Reading{stopped}})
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
