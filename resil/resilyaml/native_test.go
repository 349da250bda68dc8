package resilyaml_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilyaml"
)

func parse(t *testing.T, text string, options ...resilyaml.Option) *resilyaml.File {
	t.Helper()
	file, err := resilyaml.Parse("p.yaml", []byte(text), options...)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func wantPolicy(t *testing.T, file *resilyaml.File, name, want string) {
	t.Helper()
	wanted, err := resil.ParsePolicy(strings.Join(strings.Fields(want), " "))
	if err != nil {
		t.Fatal(err)
	}
	if got, ok := file.Policy(name); !ok || got != wanted {
		t.Errorf("%s has\n     %s\nwant %s", name, got, wanted)
	}
}

func wantError(t *testing.T, text string, line int, want string) {
	t.Helper()
	_, err := resilyaml.Parse("p.yaml", []byte(text))
	if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("p.yaml:%d: ", line)) || !strings.Contains(err.Error(), want) {
		t.Errorf("%.200q\ngave %v\nwant line %d and %q", text, err, line, want)
	}
}

const native = `# Policies
caller: orders
guards:
  risk: &tight
    timeout: 500ms  # P99 is 141 ms
    retry: {backoff: 50ms}
    bulkhead.size: 40

  api.example.com:
    <<: *tight
    timeout: "2s"
  crédit:
    retry: off
    target: 银行
  plain: {}
defaults:
  retry:
    attempts: 2
`

func TestPoliciesAreTheSameHoweverTheFileWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(native)
	for name, text := range map[string]string{
		"clean": native, "CRLF": strings.ReplaceAll(native, "\n", "\r\n"), "BOM": "\ufeff" + native, "UTF-16": utf16,
		"stray spaces": strings.ReplaceAll(native, "\n", "  \n"), "stray tabs": strings.ReplaceAll(native, "\n", "\t\n"),
		"blank lines": strings.ReplaceAll(native, "\n", "\n\n"), "no last newline": strings.TrimSpace(native),
		"markers": "%YAML 1.2\n---\n" + native + "...\n", "empty documents": "---\n# none\n---\n" + native + "---\n",
	} {
		t.Run(name, func(t *testing.T) {
			file := parse(t, text)
			if file.Caller != "orders" || len(file.Guards) != 4 {
				t.Errorf("got %+v", file)
			}
			wantPolicy(t, file, "risk", "timeout=500ms retry.attempts=2 retry.backoff=50ms bulkhead.size=40")
			wantPolicy(t, file, "api.example.com", "timeout=2s retry.attempts=2 retry.backoff=50ms bulkhead.size=40")
			wantPolicy(t, file, "crédit", "target=银行")
			wantPolicy(t, file, "plain", "retry.attempts=2")
			wantPolicy(t, file, "unnamed", "retry.attempts=2")
		})
	}
}

func TestABadFileNamesItsLineAndKey(t *testing.T) {
	const risk = "# one\nguards:\n  risk:\n"
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{risk + "    breaker:\n      open_fro: 1s\n", 5, `risk: unknown setting "breaker.open_fro"; did you mean "breaker.open_for"?`},
		{risk + "    bulkhed:\n      size: 4\n", 5, `did you mean "bulkhead.size"?`},
		{risk + "    bulkhead:\n    size: 4\n", 4, "bulkhead needs at least one setting"},
		{risk + "    timeout: 1s\n  bulkhead:\n    size: 4\n", 5, "indent it under its guard"},
		{risk + "    timeout: 1500\n", 4, "timeout: want a duration with its unit"},
		{risk + "    timeout:\n", 4, "timeout needs one value"},
		{risk + "    timeout: [1s]\n", 4, "timeout needs one value"},
		{risk + "    timeout: 1s\n    breaker: {failure_rate: 50}\n", 5, "breaker.failure_rate"},
		{risk + "    timeout: 1s\n    fault:\n      hang: true\n", 6, "cannot be part of a policy"},
		{"defaults:\n  fault.errors: 0.5\n", 2, "cannot be part of a policy"},
		{risk + "    breaker: {}\n", 4, "at least one setting"},
		{risk + "    hedge: {delay: 0s}\n", 4, "hedge would be off"},
		{risk + "    timeout: 1s\n    timeout: 2s\n", 5, "already"},
		{risk + "    retry.attempts: 2\n    retry: {attempts: 3}\n", 5, "already set at line 4"},
		{risk + "    <<: *base\n", 4, "no anchor"},
		{risk + "\ttimeout: 1s\n", 4, "not valid YAML"},
		{risk + "    timeout:\u00a01s\n", 4, "no-break space"},
		{"resilience4j.retry.configs.default:\n\u00a0\u00a0maxAttempts: 9\n", 2, "no-break space"},
		{"resilience4j: {}\nspring.config.activate.on-profile: !prod\nb: 1\n", 2, "put the value in quotes"},
		{risk, 3, "want settings"},
		{risk + "    timeout: 1s\n---\nguards: {}\n", 6, "a second document"},
		{"gaurds:\n  risk: {}\n", 1, `did you mean "guards"?`},
		{"resilence4j:\n  retry: {}\n", 1, `did you mean "resilience4j"?`},
		{"guards:\n  - risk\n", 1, "name as a key"},
		{"caller: orders\n", 1, "neither guards nor defaults"},
		{"# nothing yet\n", 1, "empty"},
		{"guards:\n  risk: {}\n  cr\xe9dit: {}\n", 3, "UTF-8"},
	} {
		wantError(t, c.text, c.line, c.want)
		wantError(t, strings.ReplaceAll(c.text, "\n", "\r\n"), c.line, c.want)
	}
}

func TestLimits(t *testing.T) {
	if _, err := resilyaml.Parse("p.yaml", make([]byte, resilyaml.MaxBytes+1)); err == nil || !strings.Contains(err.Error(), "256 KiB") {
		t.Errorf("an oversized file gave %v", err)
	}
	wantError(t, strings.Repeat("[", 5000), 1, "nested deeper")
	wantError(t, strings.Repeat("- ", 5000), 1, "nested deeper")
	wantError(t, strings.Repeat("a: 1\n", 6000), 5001, "5000 keys")
	wantError(t, strings.Repeat("k", 501)+": 1", 1, "500 bytes")
	wantError(t, strings.Repeat("---\n1\n", 40_000), 15_001, "5000 keys")
	aliases := "a0: &a0 [x, x]\n"
	for i := range 40 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	wantError(t, aliases, 1, "with aliases expanded")
}

func FuzzParse(f *testing.F) {
	f.Add(native)
	f.Add(reference)
	f.Add(inheritance)
	f.Add(profiles)
	located := regexp.MustCompile(`^p\.yaml:\d+: `)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := resilyaml.Parse("p.yaml", []byte(text))
		if err != nil {
			if !located.MatchString(err.Error()) && len(text) <= resilyaml.MaxBytes {
				t.Errorf("an error without a line: %v", err)
			}
			return
		}
		for _, entry := range file.Guards {
			if err := entry.Policy.Validate(); err != nil {
				t.Errorf("%s loaded, but %v", entry.Name, err)
			}
		}
	})
}
