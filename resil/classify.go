package resil

import (
	"database/sql"
	"errors"
	"slices"
)

// Classify says once, for every call of the guard, what errors mean. The function
// returns the error marked with [Ignore], [Permanent] or [Blameless], or else as
// it is. The caller still gets the error itself.
//
// A mark made at the call site comes first. A guard may have several such
// functions; the latest is asked first, and the first mark holds.
func (g *Guard) Classify(mark func(error) error) {
	g.lock()
	defer g.unlock()
	all := []func(error) error{mark}
	if earlier := g.classifiers.Load(); earlier != nil {
		all = slices.Concat(all, *earlier)
	}
	g.classifiers.Store(&all)
}

// classified returns the error with the mark that it has or is given, if any.
func (g *Guard) classified(err error) error {
	all := g.classifiers.Load()
	if all == nil || isMarked(err) {
		return err
	}
	for _, mark := range *all {
		if marked := mark(err); isMarked(marked) {
			return marked
		}
	}
	return err
}

func isMarked(err error) bool {
	_, isIgnored := errors.AsType[*ignoredError](err)
	_, isPermanent := errors.AsType[*permanentError](err)
	_, isRemote := errors.AsType[*RemoteError](err)
	return isIgnored || isPermanent || isRemote
}

// isMiss recognises how database/sql, pgx and go-redis say that there is no such row or key.
func isMiss(err error) bool {
	type redisError interface {
		error
		RedisError()
	}
	answer, fromRedis := errors.AsType[redisError](err)
	return errors.Is(err, sql.ErrNoRows) || fromRedis && answer.Error() == "redis: nil"
}
