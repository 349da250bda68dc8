package scrape

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/resiltop/resiltop/scrape/internal/measure"
	"github.com/resiltop/resiltop/scrape/internal/text"
)

// source is one thing to read.
type source struct {
	name string // to show, without secrets
	// caller names the service where its page does not.
	caller measure.Name
	labels text.Labels // from a list

	file string   // a saved page, or
	url  *url.URL // a page, whose path is to be found when it is empty
	// dns means every address of the URL's host, and address is one of them.
	dns     bool
	address string
}

var (
	hostAndPort = regexp.MustCompile(`^([^/\\]*@)?(\[[^\]]+\]|[^/\\:]*):\d+([/?].*)?$`)
	// A password that was not escaped may hold any character, "@" included.
	credentials = regexp.MustCompile(`^([^:/@]*:).*@`)
	bareToken   = regexp.MustCompile(`^([\w+]+://)[^:/@]+@`)
	secretQuery = regexp.MustCompile(`(?i)([?&][^=&]*(?:pass|pwd|secret|token|key|auth|sig)[^=&]*=)[^&]*`)
)

// redact hides the password in a URL, and query values that look like secrets.
func redact(source string) string {
	scheme, rest, found := strings.Cut(source, "://")
	if found {
		scheme += "://"
	} else {
		scheme, rest = "", source
	}
	rest = credentials.ReplaceAllString(rest, "${1}xxxxx@")
	return redactQuery(bareToken.ReplaceAllString(scheme+rest, "${1}xxxxx@"))
}

func redactQuery(url string) string { return secretQuery.ReplaceAllString(url, "${1}xxxxx") }

// parseSource reads a source as a user writes it.
func parseSource(written string) (source, error) {
	if _, err := os.Stat(written); err == nil {
		return source{name: written, file: written}, nil
	}
	written = strings.TrimSpace(written)
	if !strings.Contains(written, "://") && !strings.HasPrefix(written, "dns+") && !hostAndPort.MatchString(written) {
		return source{name: redact(written), file: written}, nil
	}
	return parseAddress(written)
}

// parseAddress reads a source that is on the network.
func parseAddress(written string) (source, error) {
	s := source{name: redact(written)}
	written, s.dns = strings.CutPrefix(written, "dns+")
	if !strings.Contains(written, "://") {
		if !hostAndPort.MatchString(written) {
			return source{}, fmt.Errorf("%.80q is not a source: want a URL or HOST:PORT", s.name)
		}
		written = "http://" + written
	}
	u, err := url.Parse(written)
	if err != nil || u.Host == "" {
		// The parser's own message may quote the password.
		return source{}, fmt.Errorf("%.80q is not a valid URL: want one like http://orders:9101/metrics, with odd characters in a password escaped", s.name)
	}
	if u.Scheme != "http" && u.Scheme != "https" {
		return source{}, fmt.Errorf("%.80q is not a source: its scheme must be http or https", s.name)
	}
	// In a YAML list, a port written as 9,101 would be port 9 and a host 101.
	if _, err := strconv.Atoi(u.Hostname()); err == nil {
		return source{}, fmt.Errorf("%.80q is not a source: a number is not a host; look for a comma in a port", s.name)
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "80"), 10, 16); err != nil || port == 0 {
		return source{}, fmt.Errorf("%.80q is not a source: a port is from 1 to 65535", s.name)
	}
	if u.Hostname() == "" {
		u.Host = "localhost" + u.Host
	}
	if u.Path == "/" {
		u.Path = ""
	}
	u.Host, u.Fragment = strings.ToLower(u.Host), ""
	s.url, s.caller.Service = u, u.Host
	if s.dns {
		s.caller.Service = u.Hostname()
	}
	return s, nil
}

// id is the same for two spellings of one source.
func (s source) id() string {
	if s.url == nil {
		return s.file
	}
	u := *s.url
	u.User, u.Host = nil, cmp.Or(s.address, u.Host)
	return u.String()
}
