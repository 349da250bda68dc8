package resilhttp

import (
	"bytes"
	"io"
	"time"

	"github.com/resiltop/resiltop/resil"
)

// body ends the call when it ends or is closed.
type body struct {
	source io.ReadCloser
	lease  *resil.Lease
}

func (b *body) Read(p []byte) (n int, err error) {
	ended := false
	err = b.lease.Await(func() (err error) {
		n, err = b.source.Read(p)
		if ended = atEnd(err); ended {
			return nil
		}
		return err
	})
	if err != nil || ended {
		b.lease.End(err)
	}
	if ended {
		return n, io.EOF
	}
	return n, err
}

// atEnd does not unwrap: an error that wraps io.EOF is a stream that broke off.
func atEnd(err error) bool { return err == io.EOF } //nolint:errorlint // As above.

func (b *body) Close() error {
	err := b.source.Close()
	b.lease.End(nil)
	return err
}

// An error response is read ahead, within these limits. That frees its
// connection for a retry, and its slot if the caller does not close it.
const (
	aheadBytes = 64 << 10
	aheadTime  = 100 * time.Millisecond
)

// aheadBody reads the start of a body on a goroutine, so that one that stalls
// does not hold up the retry. Closing the source ends the goroutine.
type aheadBody struct {
	io.ReadCloser
	read  chan struct{} // closed once the fields below are set
	start bytes.Buffer
	end   error // how the source ended, or nil if it has more
}

func readAhead(source io.ReadCloser) *aheadBody {
	b := &aheadBody{ReadCloser: source, read: make(chan struct{})}
	go func() {
		defer close(b.read)
		_, b.end = io.CopyN(&b.start, source, aheadBytes+1)
	}()
	return b
}

// endsSoon reports whether all that the source had is in memory within aheadTime.
func (b *aheadBody) endsSoon() bool {
	select {
	case <-b.read:
		return b.end != nil
	case <-time.After(aheadTime):
		return false
	}
}

func (b *aheadBody) Read(p []byte) (int, error) {
	<-b.read
	switch {
	case b.start.Len() > 0:
		return b.start.Read(p)
	case b.end != nil:
		return 0, b.end
	}
	return b.ReadCloser.Read(p)
}
