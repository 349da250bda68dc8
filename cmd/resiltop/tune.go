package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/internal/cli"
	"github.com/resiltop/resiltop/internal/fanout"
	"github.com/resiltop/resiltop/resil/resiladmin"
	"github.com/resiltop/resiltop/scrape"
	"github.com/resiltop/resiltop/tuning"
)

type tuneFlags struct {
	admin                     adminFlags
	sources                   sourceFlags
	dependency, undo, version string
	ttl                       time.Duration
	unset                     []string
	reset, export, all, json  bool
}

func tuneCommand() *cobra.Command {
	var flags tuneFlags
	cmd := &cobra.Command{
		Use:   "tune SOURCE... [DEPENDENCY [SETTING=VALUE...]]",
		Short: "Change a running service's settings, or show what has been changed",
		Long: `Change a guard's settings through the admin endpoint, at /resil/ beside each
metrics URL or host:port. Without a change, show what differs from the
configured policy. The token comes from ` + tuning.TokenVariable + `. DEPENDENCY is a
guard's NAME, or CALLER/NAME.

The exit status is 1 if any instance refused or was not reached, and 2 if none
answered. The examples run on: resiltop demo --serve --port 9101`,
		Example: `  resiltop tune --ttl 10m localhost:9102 risk bulkhead.size=60
  resiltop tune localhost:9102 risk breaker.force=open     # =auto releases it
  resiltop tune localhost:9103 credit degrade=on retry=off
  resiltop tune --ttl 1m localhost:9103 credit fault.delay=2s fault.errors=0.5
  resiltop tune localhost:9103 credit fault=off            # ends that early
  resiltop tune localhost:9102 localhost:9103              # what differs
  resiltop tune --export localhost:9102                    # the same, as YAML
  resiltop tune --reset localhost:9102 risk`,
		RunE:              flags.run,
		ValidArgsFunction: completeSetting,
	}
	flags.admin.add(cmd)
	set := cmd.Flags()
	set.DurationVar(&flags.ttl, "ttl", 0, "have the service take the change back after this long")
	set.BoolVar(&flags.reset, "reset", false, "go back to the configured policy")
	set.StringSliceVar(&flags.unset, "unset", nil, "go back to the configured values of these `settings` only")
	set.StringVar(&flags.undo, "undo", "", "take back the change with this `ID`, or \"last\"")
	set.StringVar(&flags.version, "if-version", "", "change only if the guard still has this `version`")
	set.StringVar(&flags.dependency, "dependency", "", "the dependency's `name`, when it looks like a host:port")
	set.StringArrayVar(&flags.sources.config.Lists, "sources", nil, "`file` that lists sources, one a line or as Prometheus file_sd")
	set.StringVar(&flags.sources.httpConfig, "http-config", "", "`file` with TLS settings, as in a Prometheus scrape job")
	set.BoolVar(&flags.all, "all", false, "show every setting in force")
	set.BoolVar(&flags.export, "export", false, "print the overrides as YAML for a policy file")
	set.BoolVar(&flags.json, "json", false, "print JSON")
	return cmd
}

// answer is what one instance said.
type answer struct {
	Source string             `json:"source"`
	Guards []resiladmin.State `json:"guards,omitempty"`
	Change *resiladmin.Result `json:"change,omitempty"`
	// Refused is set when the Error came from the service.
	Refused resiladmin.Reason `json:"refused,omitempty"`
	Error   string            `json:"error,omitempty"`
}

func (f *tuneFlags) run(cmd *cobra.Command, args []string) error {
	if cmd.Flags().Changed("ttl") && f.ttl <= 0 {
		return errors.New("--ttl must be above 0; leave it out for a change that lasts")
	}
	sources, change, err := f.parse(args)
	if err != nil {
		return err
	}
	client, err := f.admin.client(&f.sources)
	if err != nil {
		return err
	}
	answers, err := f.locate(cmd.Context(), sources)
	if err != nil {
		return err
	}
	if f.version != "" && len(answers) > 1 {
		return errors.New("--if-version is for one instance, since each has its own version")
	}
	answers = fanout.Map(answers, func(a answer) answer {
		if a.Error != "" {
			return a
		}
		return ask(cmd.Context(), client, a.Source, change)
	})
	if err := f.print(cmd, answers); err != nil {
		return err
	}
	if cmd.Context().Err() != nil && slices.ContainsFunc(answers, func(a answer) bool { return a.Error != "" }) {
		return errors.New("interrupted before every instance had answered; to see what each has now, run tune without a change")
	}
	return tuneStatus(answers)
}

const dnsPrefix = "dns+"

// locate gives an empty answer for each admin endpoint, once however often it is named.
func (f *tuneFlags) locate(ctx context.Context, sources []string) ([]answer, error) {
	var answers []answer
	if len(f.sources.config.Lists) > 0 || slices.ContainsFunc(sources, func(s string) bool { return strings.HasPrefix(s, dnsPrefix) }) {
		// One short read of the metrics gives the instances behind lists and names.
		var statuses []scrape.SourceStatus
		f.sources.config.Window = 100 * time.Millisecond
		if err := f.sources.observe(ctx, sources, func(s *scrape.Snapshot) { statuses = s.Sources }); err != nil {
			return nil, err
		}
		sources = nil
		for _, status := range statuses {
			if status.URL != "" {
				sources = append(sources, status.URL)
			} else {
				answers = append(answers, answer{Source: status.Source, Error: cmp.Or(status.Problem, "it is no running service")})
			}
		}
	}
	for _, source := range sources {
		admin, err := tuning.AdminURL(source)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(answers, func(a answer) bool { return a.Source == admin.String() }) {
			answers = append(answers, answer{Source: admin.String()})
		}
	}
	return answers, nil
}

func ask(ctx context.Context, client *tuning.Client, source string, change resiladmin.Change) answer {
	a := answer{Source: source}
	change, err := splitCaller(ctx, client, source, change)
	switch {
	case err != nil:
	case countActions(change) > 0:
		a.Change, err = client.Apply(ctx, source, change)
	case change.Dependency != "":
		var state *resiladmin.State
		if state, err = client.State(ctx, source, change.Dependency); err == nil {
			a.Guards = []resiladmin.State{*state}
		}
	default:
		var service *resiladmin.Service
		if service, err = client.Service(ctx, source); err == nil {
			a.Guards = service.Guards
		}
	}
	if err != nil {
		a.Error = err.Error()
	}
	if refusal, ok := errors.AsType[*resiladmin.Refusal](err); ok {
		a.Refused = refusal.Reason
	}
	return a
}

// splitCaller reads a dependency given as CALLER/NAME, the form that size takes
// and prints. Names may hold slashes themselves, so the service is asked.
func splitCaller(ctx context.Context, client *tuning.Client, source string, change resiladmin.Change) (resiladmin.Change, error) {
	if !strings.Contains(change.Dependency, "/") {
		return change, nil
	}
	service, err := client.Service(ctx, source)
	if err != nil {
		return change, err
	}
	whole := slices.ContainsFunc(service.Guards, func(g resiladmin.State) bool { return g.Dependency == change.Dependency })
	if name, ok := strings.CutPrefix(change.Dependency, service.Caller+"/"); ok && name != "" && !whole {
		change.Caller, change.Dependency = service.Caller, name
	}
	return change, nil
}

func tuneStatus(answers []answer) error {
	answered := slices.ContainsFunc(answers, func(a answer) bool { return a.Error == "" || a.Refused != "" })
	switch {
	case !answered:
		return errors.New("no admin endpoint answered")
	case slices.ContainsFunc(answers, func(a answer) bool { return a.Error != "" }):
		return cli.ErrFinding
	}
	return nil
}
