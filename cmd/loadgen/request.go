package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/scenario"
)

// requestFlags mean what they mean to curl or hey.
type requestFlags struct {
	method, user, contentType string
	headers, data, binary     []string
	dataFile                  string
}

func (f *requestFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.method, "request", "X", "", "the `METHOD`: GET, or POST with a body")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "add a header, as `'Name: value'`, or those in @FILE; repeatable")
	flags.StringArrayVarP(&f.data, "data", "d", nil, "the `BODY`, or @FILE without its line breaks")
	flags.StringArrayVar(&f.binary, "data-binary", nil, "the `BODY` or @FILE, byte for byte and without placeholders")
	flags.StringVarP(&f.contentType, "content-type", "T", "", "the body's `TYPE`")
	flags.StringVarP(&f.user, "user", "u", "", "basic authentication, as `USER:PASSWORD`; it may hold {{env.NAME}}")
	flags.StringVar(&f.dataFile, "csv", "", "a CSV `FILE` with the values of {{data.COLUMN}}")
}

// describesOne reports flags that make sense only for a single request.
func (f *requestFlags) describesOne() bool {
	return f.method != "" || len(f.data)+len(f.binary) > 0
}

func (f *requestFlags) request(url string) (load.Request, error) {
	r := load.Request{Method: f.method, URL: url}
	if len(f.data) > 0 && len(f.binary) > 0 {
		return r, errors.New("give either --data or --data-binary")
	}
	var parts []string
	for _, part := range append(f.data, f.binary...) {
		if path, isFile := strings.CutPrefix(part, "@"); isFile {
			var err error
			if part, err = scenario.ReadBody(path); err != nil {
				return r, fmt.Errorf("reading the body: %w", err)
			}
			if len(f.data) > 0 {
				part = strings.NewReplacer("\r", "", "\n", "").Replace(part)
			}
		}
		parts = append(parts, part)
	}
	if r.Body = strings.Join(parts, "&"); len(f.binary) > 0 {
		r.Body = load.Literal(r.Body)
	}
	if len(parts) > 0 {
		r.Method = cmp.Or(r.Method, http.MethodPost)
		r.Header = []load.Header{{Name: "Content-Type", Value: "application/x-www-form-urlencoded"}}
	}
	return r, nil
}

func readHeaderFlag(text string) ([]load.Header, error) {
	if path, isFile := strings.CutPrefix(text, "@"); isFile {
		return scenario.ReadHeaders(path)
	}
	header, err := scenario.ParseHeader(text)
	return []load.Header{header}, err
}

// apply gives every request the headers, in place of any of the same name.
func (f *requestFlags) apply(_ *cobra.Command, plan *load.Plan) (err error) {
	var headers []load.Header
	for i, text := range f.headers {
		more, err := readHeaderFlag(text)
		if err != nil {
			return fmt.Errorf("-H number %d: %w", i+1, err)
		}
		headers = append(headers, more...)
	}
	if f.contentType != "" {
		headers = append(headers, load.Header{Name: "Content-Type", Value: f.contentType})
	}
	if f.user != "" && !strings.Contains(f.user, ":") {
		return errors.New("--user is not written as USER:PASSWORD")
	}
	for r := range plan.AllRequests() {
		own := r.Header
		if r.User = f.user; r.User != "" {
			own = slices.DeleteFunc(own, func(h load.Header) bool { return strings.EqualFold(h.Name, "Authorization") })
		}
		r.Header = load.Shared(headers)
		r.AddMissing(own...)
	}
	if f.dataFile != "" {
		plan.Data, err = scenario.ReadData(f.dataFile)
	}
	return err
}
