package watched

import (
	"net/http"
	"strconv"
)

// Response is what an HTTP handler had written when it returned, after the end
// of a context that it watched.
type Response struct {
	// Status is 0 if the handler began no response.
	Status int
	// Late means that the response began after the context had ended.
	Late, Flushed bool
	// Declared is the Content-Length with which it began.
	Declared string
	Written  int64
	// CallRanOut is that of the handler's [Context].
	CallRanOut bool
}

// Whole reports whether the response may be passed on. It may not if the handler
// could have stopped partway through it.
func (r Response) Whole() bool {
	switch {
	case r.Status == http.StatusNoContent, r.Status == http.StatusNotModified, r.Late && r.Status >= http.StatusMultipleChoices:
		return true
	case r.Late && r.Status == http.StatusOK && (r.Written == 0 || !r.CallRanOut):
		return false // Frameworks, buffers and compressors send a 200 for a handler that has given up.
	case r.Late && !r.Flushed:
		return true // The handler answered knowing the time, as with a fallback.
	}
	return r.Declared == strconv.FormatInt(r.Written, 10)
}
