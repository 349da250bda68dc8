package main

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/resiltop/resiltop/internal/httpconfig"
	"github.com/resiltop/resiltop/scrape"
)

var sourceStart = regexp.MustCompile(`^\s*(?:[\w+]+://|(?:dns\+)?(?:[\w.-]*|\[[\w:.%]+\]):\d+(?:[/?\s]|$))`)

// splitSources takes --scrape a,b apart. A comma in a URL's path or query, as
// in /federate?match[]={job="a",env="b"}, stays there unless a source follows it.
func splitSources(flags []string) (sources []string) {
	for _, flag := range flags {
		inURL := false
		for part := range strings.SplitSeq(flag, ",") {
			switch {
			case strings.TrimSpace(part) == "":
			case inURL && !sourceStart.MatchString(part):
				sources[len(sources)-1] += "," + part
			default:
				sources = append(sources, strings.TrimSpace(part))
				inURL = strings.ContainsAny(strings.Replace(part, "://", "", 1), "/?")
			}
		}
	}
	return sources
}

// openSources takes the file of --scrape-config, if any. An interval of zero is the usual one.
func openSources(sources []string, httpConfig string, interval time.Duration) (scrape.Feed, error) {
	settings, err := httpconfig.Read(httpConfig)
	if err != nil {
		return nil, fmt.Errorf("--scrape-config: %w", err)
	}
	feed, err := scrape.Open(scrape.Config{Sources: sources, Interval: interval, HTTP: settings})
	if err != nil {
		return nil, fmt.Errorf("--scrape: %w", err)
	}
	return feed, nil
}
