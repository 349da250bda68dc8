package scrape

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/common/config"
)

const minInterval = 10 * time.Millisecond

// Config says what to read. Zero fields get defaults.
type Config struct {
	// Sources are metrics URLs, host:port pairs, saved pages, and either of
	// the first two after "dns+", for all the addresses of the name.
	Sources []string
	// Lists are files that name sources, one a line or as Prometheus' file_sd.
	// They are read again while the feed runs.
	Lists []string

	// Prometheus is the URL of a server to ask in place of Sources and Lists.
	Prometheus string
	// Selector narrows what it is asked for, as in `job="shop"`.
	Selector string
	// At makes a feed of Prometheus' past, which ends at this moment.
	At time.Time
	// History is how long before At, or now, such a feed starts, so that
	// baselines are known: 10 minutes before At, 2 before now.
	History time.Duration

	// Interval is the time between snapshots: 1 s, 5 s for Prometheus, and no
	// more than the window.
	Interval time.Duration
	// Window is the time that rates are taken over: 5 s.
	Window time.Duration
	// Timeout limits one read of one source: 2.5 s, and 30 s for Prometheus.
	Timeout time.Duration
	// Once ends the feed as soon as it has covered one window.
	Once bool

	// Aliases give services other names, so that instances merge and edges link.
	Aliases map[string]string
	// Record receives a recording for [OpenRecording]. The feed does not close it.
	Record io.Writer

	// HTTP holds credentials and TLS settings.
	HTTP *config.HTTPClientConfig
	// Transport replaces the network and HTTP's settings.
	Transport http.RoundTripper

	// resolver looks up the names of dns+ sources; nil is the system's.
	resolver *net.Resolver
	// sumFrom replaces the size of fleet from which Prometheus adds up.
	sumFrom int
}

func (c Config) withDefaults() Config {
	c.Window = cmp.Or(c.Window, 5*time.Second)
	if c.Prometheus != "" {
		c.Interval = cmp.Or(c.Interval, min(5*time.Second, c.Window))
		c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
		if !c.At.IsZero() {
			c.History = cmp.Or(c.History, 10*time.Minute)
		}
		c.History = max(cmp.Or(c.History, 2*time.Minute), c.Window)
	}
	c.Interval = cmp.Or(c.Interval, min(time.Second, c.Window))
	c.Timeout = cmp.Or(c.Timeout, 2500*time.Millisecond)
	c.HTTP = cmp.Or(c.HTTP, &config.DefaultHTTPClientConfig)
	return c
}

func (c Config) check() error {
	direct := len(c.Sources)+len(c.Lists) > 0
	switch {
	case min(c.Interval, c.Window, c.Timeout, c.History) < 0:
		return errors.New("--interval, --window, --timeout and --history cannot be negative")
	case c.Interval > 0 && c.Interval < minInterval || c.Window > 0 && c.Window < minInterval:
		return fmt.Errorf("--interval and --window must be at least %v", minInterval)
	case c.Prometheus == "" && (c.Selector != "" || !c.At.IsZero() || c.History > 0):
		return errors.New("--selector, --at and --history need --prometheus URL")
	case c.Prometheus == "" && !direct:
		return errors.New("no source given: name a metrics URL, a HOST:PORT or a saved page, or use --prometheus URL")
	case c.Prometheus != "" && direct:
		return errors.New("give either sources or --prometheus: an instance that both show would count twice")
	case c.At.After(time.Now()):
		return fmt.Errorf("--at %s is in the future", c.At.Format(time.RFC3339))
	}
	return nil
}
