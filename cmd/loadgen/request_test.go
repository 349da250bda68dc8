package main

import (
	"slices"
	"testing"
)

func TestHeadersComeFromAFileAsInCurl(t *testing.T) {
	t.Parallel()
	server := startCounter(t, nil)
	file := writeTemp(t, "headers.txt", "\ufeffX-A: 1\r\n\r\n# a comment\r\nX-Empty;\r\nX-A: a;b;\r\nX-N: {{seq}}")
	invoke(t, "run", "--quiet", "-n", "1", "-H", "@"+file, "-H", "X-Flag;", server.URL).expect(t, 0)
	got := server.requests()[0].Header
	for name, want := range map[string][]string{"X-A": {"1", "a;b;"}, "X-Empty": {""}, "X-Flag": {""}, "X-N": {"1"}} {
		if !slices.Equal(got[name], want) {
			t.Errorf("%s is %q, want %q", name, got[name], want)
		}
	}
	invoke(t, "run", "-H", "@"+writeTemp(t, "bad.txt", "X-A: 1\nBearer abc\n"), server.URL).expect(t, 2, "bad.txt:2: a header is not written as")
	invoke(t, "run", "-H", "@"+writeTemp(t, "none.txt", "\n"), server.URL).expect(t, 2, "has no headers")
}

func TestScrapeTakesAListWithCommas(t *testing.T) {
	const federate = `http://p:9090/federate?match[]={job="a",env="b"}`
	for flag, want := range map[string][]string{
		"a:1,b:2":                       {"a:1", "b:2"},
		"a:1, https://b ,":              {"a:1", "https://b"},
		"http://a/metrics,:9101":        {"http://a/metrics", ":9101"},
		"a:1/m,[::1]:2,dns+c.svc:3/m":   {"a:1/m", "[::1]:2", "dns+c.svc:3/m"},
		federate + ",dns+https://b:1/m": {federate, "dns+https://b:1/m"},
		"http://a/m?only=x,y":           {"http://a/m?only=x,y"},
	} {
		if got := splitSources([]string{flag}); !slices.Equal(got, want) {
			t.Errorf("%s gave %q", flag, got)
		}
	}
}
