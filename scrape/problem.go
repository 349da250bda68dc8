package scrape

import (
	"compress/flate"
	"compress/gzip"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/resiltop/resiltop/scrape/internal/dialect"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// statusError is an answer other than 200.
type statusError struct {
	code     int
	location string
}

func (e statusError) Error() string {
	answered := strings.TrimSpace(fmt.Sprintf("answered %d %s", e.code, http.StatusText(e.code)))
	switch {
	case e.code == http.StatusNotFound:
		return answered
	case e.code == http.StatusUnauthorized || e.code == http.StatusForbidden:
		return answered + "; give credentials in the URL or with --http-config"
	case e.location != "":
		return answered + ", which leads to " + redact(e.location) + "; name that URL if it is the metrics page"
	case e.code == http.StatusTooManyRequests:
		return answered + "; it limits how often it is asked, so use a longer --interval, or raise its limit"
	case e.code >= http.StatusBadGateway && e.code <= http.StatusGatewayTimeout:
		return answered + "; it may be down or overloaded, so check its log, and any proxy in front of it"
	case e.code == http.StatusBadRequest:
		return answered + "; check whether it wants https://"
	}
	return answered + "; check the service's log, and any proxy in front of it"
}

// timeoutError is a read that ran out of time.
type timeoutError struct {
	limit    time.Duration
	answered bool
}

func (e timeoutError) Error() string {
	if e.answered {
		return fmt.Sprintf("did not finish its page within %v; it may be overloaded or endless, or need a longer --timeout", e.limit)
	}
	return fmt.Sprintf("did not answer within %v; it may be hung or behind a firewall, or need a longer --timeout", e.limit)
}

// wrongPage reports whether the server is there but the metrics are not.
func wrongPage(err error) bool {
	status, _ := errors.AsType[statusError](err)
	return status.code == http.StatusNotFound || errors.Is(err, text.ErrHTML) || errors.Is(err, text.ErrJSON) ||
		errors.Is(err, text.ErrEmpty) || errors.Is(err, text.ErrGarbage)
}

// explain continues a sentence that starts with a source's name: the cause,
// and what to try.
func explain(err error) string {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err // without the URL, which may hold secrets
	}
	switch {
	case wrongPage(err):
		return err.Error() + "; check the port and the path: most services use /metrics, Spring /actuator/prometheus and Envoy /stats/prometheus"
	case errors.Is(err, text.ErrNoMetric):
		return err.Error() + "; resiltop reads " + dialect.Systems + ", so check that the service exports one of them here"
	case is[statusError](err), is[timeoutError](err), errors.Is(err, text.ErrTooLarge), errors.Is(err, text.ErrOverLimit):
		return err.Error()
	case errors.Is(err, syscall.ECONNREFUSED):
		return "refused the connection; check that the service is running, and that this is its metrics port"
	case errors.Is(err, syscall.EMFILE):
		return "was not read, because resiltop has run out of file descriptors; raise ulimit -n"
	case is[*net.DNSError](err):
		return fmt.Sprintf("cannot be found (%v); check the name", err)
	case is[*tls.CertificateVerificationError](err):
		return fmt.Sprintf("is not trusted (%v); give its CA as tls_config.ca_file with --http-config", err)
	case errors.Is(err, http.ErrSchemeMismatch), is[tls.RecordHeaderError](err):
		return "does not speak TLS; try http://"
	case errors.Is(err, gzip.ErrHeader), errors.Is(err, gzip.ErrChecksum), is[flate.CorruptInputError](err):
		return "sent a broken compressed page; check any proxy in front of it"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		return "closed the connection before the end of its page; it may be restarting, or want https://"
	}
	return fmt.Sprintf("could not be read (%.200s); check that it serves metrics over HTTP", err)
}

func is[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}
