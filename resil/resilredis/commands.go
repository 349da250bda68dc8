package resilredis

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resiltop/resiltop/resil"
)

// forever is how long a command blocks that gives 0 as its limit.
const forever = 100 * 365 * 24 * time.Hour

// limits says which argument of a blocking command is its limit; -1 is the last.
var limits = map[string]struct {
	at   int
	unit time.Duration
}{
	"blpop": {-1, time.Second}, "brpop": {-1, time.Second}, "brpoplpush": {-1, time.Second},
	"bzpopmin": {-1, time.Second}, "bzpopmax": {-1, time.Second}, "bzmove": {4, time.Second},
	"blmove": {5, time.Second}, "blmovem": {5, time.Second}, "blmpop": {1, time.Second}, "bzmpop": {1, time.Second},
	"wait": {-1, time.Millisecond}, "waitaof": {-1, time.Millisecond},
}

// blocksFor returns how long a command asks the server to wait, or 0.
func blocksFor(cmd redis.Cmder) time.Duration {
	name, args := cmd.Name(), cmd.Args()
	limit, blocks := limits[name]
	if name == "xread" || name == "xreadgroup" {
		limit.at, limit.unit = blockOption(name, args), time.Millisecond
		blocks = limit.at > 0
	}
	if !blocks || limit.at >= len(args) {
		return 0
	}
	n, err := strconv.ParseFloat(fmt.Sprint(args[(limit.at+len(args))%len(args)]), 64)
	switch {
	case err != nil || !(n >= 0):
		return 0
	case n == 0:
		return forever
	}
	return time.Duration(min(n*float64(limit.unit), float64(forever)))
}

// blockOption finds the value of BLOCK, which comes after a group's names and before the keys.
func blockOption(name string, args []any) (at int) {
	first := 1
	if name == "xreadgroup" {
		first = 4
	}
	for i := first; i < len(args); i++ {
		switch word, _ := args[i].(string); strings.ToLower(word) {
		case "block":
			return i + 1
		case "streams":
			return 0
		}
	}
	return 0
}

// classify marks what the server said, unless that is that it cannot serve.
func classify(err error) error {
	reply, ok := errors.AsType[redis.Error](err)
	if !ok {
		if errors.Is(err, redis.ErrClosed) || strings.HasPrefix(err.Error(), "redis: can't marshal") {
			return resil.Blameless(err)
		}
		return err
	}
	switch code, rest, _ := strings.Cut(reply.Error(), " "); code {
	case "LOADING", "BUSY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN":
		return err
	case "OOM", "READONLY", "MISCONF", "NOREPLICAS", "NOAUTH", "WRONGPASS":
		return resil.Blameless(err) // An open breaker would stop the reads that still work.
	case "ERR":
		if strings.HasPrefix(rest, "max number of clients") {
			return err
		}
	}
	return resil.Ignore(err)
}

// gravest returns the error that a call is judged by. A missing key is a success.
func gravest(err error, cmds ...redis.Cmder) (worst error) {
	consider := func(err error) {
		if err != nil && !errors.Is(err, redis.Nil) && (worst == nil || isAnswer(worst)) {
			worst = err
		}
	}
	consider(err)
	for _, cmd := range cmds {
		consider(cmd.Err())
	}
	return worst
}

func isAnswer(err error) bool {
	_, ignored := classify(err).(interface{ Ignored() })
	return ignored
}
