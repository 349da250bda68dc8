package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/resiltop/resiltop/load"
	"github.com/resiltop/resiltop/load/scenario"
)

const (
	defaultRate     = "500"
	defaultDuration = scenario.DefaultDuration
)

// planFlags say what to send and how. Those that are given override a scenario.
type planFlags struct {
	request    requestFlags
	connection connectionFlags

	rate             string
	duration, warmup time.Duration
	count            int64
	arrivals         string
	burst, maxFlows  int
	seed             uint64
}

func (f *planFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.rate, "rate", defaultRate, "requests or flows a second, or max for a closed loop")
	flags.DurationVarP(&f.duration, "duration", "z", defaultDuration, "how long to send")
	flags.Int64VarP(&f.count, "requests", "n", 0, "send this many requests or flows, in place of a duration")
	f.addUnpaced(cmd)
}

// addUnpaced is for commands that choose the rate and the duration themselves.
func (f *planFlags) addUnpaced(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	f.rate, f.duration = defaultRate, defaultDuration
	flags.DurationVar(&f.warmup, "warmup", 0, "send for this long first, and leave it out of the totals")
	flags.StringVar(&f.arrivals, "arrivals", string(load.Poisson), "how requests are spread: poisson, even or bursts")
	flags.IntVar(&f.burst, "burst", load.DefaultBurst, "requests in a burst; implies --arrivals bursts")
	flags.Uint64Var(&f.seed, "seed", 0, "repeat the due times and the mix of an earlier run")
	flags.IntVar(&f.maxFlows, "max-flows", load.DefaultMaxFlows, "the most flows in progress at once")
	f.request.add(cmd)
	f.connection.add(cmd)
}

// oneTarget checks the arguments of a command that sends load.
func oneTarget(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("give one URL, scenario or target file, not %d; see %s --help", len(args), cmd.CommandPath())
	}
	return nil
}

// scenario reads a URL or a file, and applies the flags to it.
func (f *planFlags) scenario(cmd *cobra.Command, target string) (*scenario.Scenario, error) {
	s, err := f.read(target)
	if err != nil {
		return nil, err
	}
	for _, apply := range []func(*cobra.Command, *load.Plan) error{f.request.apply, f.connection.apply, f.applyPace, f.applyArrivals} {
		if err := apply(cmd, &s.Plan); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// unpaced is scenario for the commands that choose the rate and the duration themselves.
func (f *planFlags) unpaced(cmd *cobra.Command, target string) (*scenario.Scenario, error) {
	s, err := f.read(target)
	if err != nil {
		return nil, err
	}
	if cmd.Flags().Changed("warmup") {
		s.Plan.Warmup = f.warmup
	}
	return s, errors.Join(f.request.apply(cmd, &s.Plan), f.connection.apply(cmd, &s.Plan), f.applyArrivals(cmd, &s.Plan))
}

func (f *planFlags) read(target string) (*scenario.Scenario, error) {
	if strings.Contains(target, "://") || strings.HasPrefix(target, "{{") {
		request, err := f.request.request(target)
		return &scenario.Scenario{Plan: load.Plan{Requests: []load.Request{request}}}, err
	}
	if f.request.describesOne() {
		return nil, fmt.Errorf("-X and a body go with a URL, and %s does not begin with http:// or https://", target)
	}
	if extension := strings.ToLower(filepath.Ext(target)); extension == ".yaml" || extension == ".yml" {
		return scenario.Read(target)
	}
	s, err := scenario.ReadTargets(target)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == target && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is neither a file nor a URL; a URL begins with http:// or https://", target)
	}
	return s, err
}

func (f *planFlags) applyPace(cmd *cobra.Command, plan *load.Plan) error {
	given := cmd.Flags().Changed
	if given("warmup") {
		plan.Warmup = f.warmup
	}
	stage, err := f.oneStage(given, plan)
	switch {
	case err != nil || stage == nil:
		return err
	case f.duration <= 0:
		return fmt.Errorf("--duration is %s; use one such as 30s", f.duration)
	case given("duration") && given("requests"):
		return errors.New("give either --duration or --requests")
	case given("requests") && f.count <= 0:
		return fmt.Errorf("--requests is %d; use 1 or more", f.count)
	case given("requests") && plan.ClosedLoop:
		plan.Count, stage.Duration = f.count, load.Forever
	case given("requests"):
		stage.Duration = time.Duration(min(float64(f.count)/stage.To*float64(time.Second), float64(load.Forever)))
	case given("duration"):
		stage.Duration = f.duration
	}
	plan.Stages = []load.Stage{*stage}
	return nil
}

// oneStage returns the stage that the flags shape, at its rate. It is nil when
// they leave a scenario's stages alone.
func (f *planFlags) oneStage(given func(string) bool, plan *load.Plan) (*load.Stage, error) {
	hasLength := given("duration") || given("requests")
	stage := load.Stage{Duration: f.duration}
	switch {
	case len(plan.Stages) == 0 || given("rate") && hasLength:
	case !given("rate") && !hasLength:
		return nil, nil
	case len(plan.Stages) > 1 || plan.Stages[0].From != plan.Stages[0].To:
		return nil, errors.New("the scenario has stages; to replace them, give both --rate and --duration")
	case !given("rate"):
		return &plan.Stages[0], nil
	default:
		stage.Duration = plan.Stages[0].Duration
	}
	if plan.ClosedLoop = f.rate == "max"; plan.ClosedLoop {
		return &stage, nil
	}
	rate, err := strconv.ParseFloat(strings.TrimSuffix(f.rate, "/s"), 64)
	if err != nil || !(rate > 0) || math.IsInf(rate, 0) {
		return nil, fmt.Errorf("--rate is %q; use a number of requests a second, or max", f.rate)
	}
	stage.From, stage.To = rate, rate
	return &stage, nil
}

func (f *planFlags) applyArrivals(cmd *cobra.Command, plan *load.Plan) error {
	given := cmd.Flags().Changed
	if given("burst") {
		if f.burst <= 0 {
			return fmt.Errorf("--burst is %d; use 1 or more", f.burst)
		}
		plan.Arrivals, plan.Burst = load.Bursts, f.burst
	}
	if given("arrivals") {
		if plan.Arrivals = load.Arrivals(f.arrivals); !given("burst") && plan.Arrivals != load.Bursts {
			plan.Burst = 0
		}
	}
	if given("max-flows") {
		if plan.MaxFlows = f.maxFlows; f.maxFlows <= 0 {
			return fmt.Errorf("--max-flows is %d; use 1 or more", f.maxFlows)
		}
	}
	if given("seed") {
		plan.Seed = f.seed
	}
	return nil
}
