// Package resilyaml reads guards' policies from YAML, in resil's own form or
// from the Resilience4j settings of a Spring application.yml or
// application.properties, and keeps guards in step with the file as it changes.
package resilyaml

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/resiltop/resiltop/resil"
)

// MaxBytes is the size limit of a policy file.
const MaxBytes = 256 << 10

// File holds the policies of one file. All of them are valid.
type File struct {
	Path string
	// Caller is the service that the file is for, if it says.
	Caller string
	// Defaults is for the guards that the file does not name; nil without any.
	Defaults *Entry
	// Guards are in the order of the file, with the defaults merged in.
	Guards []Entry
	// Spring means that the policies were translated from Resilience4j.
	Spring bool
	// Notes name the Spring settings that did not carry over as they were.
	Notes []string
}

// Entry is one guard's part of a file.
type Entry struct {
	Name   string
	Line   int
	Policy resil.Policy
	// Parts are the Resilience4j parts, such as "retry", that name this instance.
	Parts []string
	// RetryOn and NeverRetryOn are Resilience4j's lists of exception classes.
	// They are not applied.
	RetryOn, NeverRetryOn []string
}

// Policy returns a guard's policy, or else the defaults. It reports false when
// the file has neither.
func (f *File) Policy(name string) (resil.Policy, bool) {
	if i := slices.Index(f.names(), name); i >= 0 {
		return f.Guards[i].Policy, true
	}
	if f.Defaults != nil {
		return f.Defaults.Policy, true
	}
	return resil.Policy{}, false
}

func (f *File) names() []string {
	names := make([]string, len(f.Guards))
	for i, entry := range f.Guards {
		names[i] = entry.Name
	}
	return names
}

// errorAt is a fault at one line. Parse puts the path in front.
func errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("%d: %s", line, fmt.Sprintf(format, args...))
}

// Option changes how a file is read or watched.
type Option func(*options)

type options struct {
	profiles []string
	log      *slog.Logger
}

// Profiles names the active Spring profiles. Without it they come from
// SPRING_PROFILES_ACTIVE, or else from the file's spring.profiles.active. With
// none active, those of spring.profiles.default apply.
func Profiles(names ...string) Option { return func(o *options) { o.profiles = names } }

// LogTo sends a [Watcher]'s reports to log instead of the registry's.
func LogTo(log *slog.Logger) Option { return func(o *options) { o.log = log } }

func gather(all []Option) (o options) {
	for _, option := range all {
		option(&o)
	}
	return o
}

// Load reads a policy file.
func Load(path string, options ...Option) (*File, error) {
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, options...)
}

// read stops one byte past the limit, which is enough for Parse to refuse.
func read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading policies: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading policies: %w", err)
	}
	return data, nil
}

// Parse reads the text of a policy file. The path is for messages, and its
// extension tells YAML from Java properties.
func Parse(path string, data []byte, options ...Option) (*File, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("%s is over the limit of %d KiB for a policy file", path, MaxBytes>>10)
	}
	file, err := parse(path, data, gather(options))
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	file.Path = path
	return file, nil
}

func parse(path string, data []byte, o options) (*File, error) {
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	if err != nil {
		return nil, errorAt(1, "decoding the text: %v", err)
	}
	parseText, flat := parseDocuments, isPropertiesFile(path, text)
	if flat {
		parseText = parsePropertiesFile
	}
	documents, err := parseText(text)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(documents, hasResilience4j) {
		return parseSpring(documents, o.profiles)
	}
	if flat {
		return nil, errorAt(1, "no key begins with %s; resil's own settings go in a YAML file", springRoot)
	}
	return parseNative(documents)
}

// validate blames the line that gave the faulty setting, or else the entry's.
func (e *Entry) validate(lines map[string]int) error {
	if strings.ContainsRune(e.Name+e.Policy.Target, utf8.RuneError) {
		return errorAt(e.Line, "%s: a name is not valid UTF-8; save the file as UTF-8", e.Name)
	}
	err := e.Policy.Validate()
	if err == nil {
		return nil
	}
	line := e.Line
	if invalid, ok := errors.AsType[*resil.PolicyError](err); ok && lines[invalid.Setting] > 0 {
		line = lines[invalid.Setting]
	}
	return errorAt(line, "%s: %v", e.Name, err)
}
