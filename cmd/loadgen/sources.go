package main

import (
	"regexp"
	"strings"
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
