package load

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/resiltop/resiltop/load/check"
	"github.com/resiltop/resiltop/load/internal/wire"
)

// Expect is what an answer must be like. One that is not is a failed request.
type Expect struct {
	// Status replaces the usual rule of which statuses are failures.
	Status []Statuses
	Checks []check.Check
}

// Statuses is a range of statuses, both ends included.
type Statuses struct{ First, Last Status }

var statusClass = regexp.MustCompile(`^[1-5][xX][xX]$`)

// ParseStatuses reads one status, or a class such as "2xx".
func ParseStatuses(text string) (Statuses, error) {
	if statusClass.MatchString(text) {
		first := 100 * Status(text[0]-'0')
		return Statuses{first, first + 99}, nil
	}
	status, err := ParseStatus(text)
	return Statuses{status, status}, err
}

func (s Statuses) String() string {
	if s.First == s.Last {
		return s.First.String()
	}
	return s.First.String()[:1] + "xx"
}

// exampleRoom is how much of a body is kept when only an example may need it.
const exampleRoom = 16 << 10

// inspection is what a request does with its answer.
type inspection struct {
	secrets  *secrets
	statuses []Statuses
	status   rule
	checks   []*boundCheck
	saves    []*boundSave

	readsBody bool
	// keepsCookies means that a later request gets the answer's cookies.
	keepsCookies bool
	cookieURL    *cookieURL
	// quotesAnyFailure is set for a login, whose error shows the answer even without a check.
	quotesAnyFailure bool
}

// rule is something that an answer can fail.
type rule struct {
	name string
	// first is its first failure. Later ones reuse that quote, so failing costs no more than passing.
	first atomic.Pointer[failedRule]
}

type failedRule struct {
	name    string
	example example
}

type boundCheck struct {
	rule
	check.Check
	want template
}

func (c *compiler) compileExpect(r *Request, out *compiled, in *inspection) error {
	var names []string
	for _, s := range r.Expect.Status {
		if names = append(names, s.String()); s.First.IsGRPC() != (out.rpc != nil) {
			return errorAt(r.Where, fmt.Errorf("the status cannot be %s; gRPC answers with a name such as OK, and HTTP with a number", s))
		}
	}
	in.statuses, in.status.name = r.Expect.Status, "status is "+cmp.Or(strings.Join(names, " or "), "a success")
	for _, given := range r.Expect.Checks {
		want, err := c.parse(given.Want, inText)
		if err != nil {
			return errorAt(given.Where, fmt.Errorf("expect: %w", err))
		}
		bound := &boundCheck{rule: rule{name: given.String()}, Check: given, want: want}
		if out.rpc != nil {
			bound.Check = given.ForProtobuf()
		}
		in.checks, in.readsBody = append(in.checks, bound), in.readsBody || given.NeedsBody()
		out.checksUse |= want.uses()
		c.noteCheck(out, bound.name)
	}
	if len(names) > 0 {
		c.noteCheck(out, in.status.name)
	}
	return nil
}

func (c *compiler) noteCheck(r *compiled, name string) {
	c.checks = crc32.Update(c.checks, crc32.IEEETable, []byte(r.label+"\n"+name+"\n"))
}

// attach has the senders keep no more of an answer than is needed.
func (in *inspection) attach(out *compiled) {
	canFail := len(in.statuses)+len(in.checks)+len(in.saves) > 0 || in.quotesAnyFailure
	switch {
	case in.readsBody:
		out.keep = wire.KeepHeader | wire.KeepBody
	case canFail && out.rpc == nil:
		out.keep, out.bodyRoom = wire.KeepHeader|wire.KeepBody, exampleRoom
	case canFail || in.cookieURL != nil:
		out.keep = wire.KeepHeader
	default:
		return
	}
	out.inspect = in.inspect
}

// inspect stops at the first rule that fails, so each answer is in one group.
func (in *inspection) inspect(j *job, o *outcome, read *wire.Answer, room *[]byte) {
	a := &check.Answer{Answer: read}
	if in.cookieURL != nil {
		cookies := a.Cookies()
		for _, cookie := range cookies {
			in.secrets.seen.Add(cookie.Value)
		}
		j.flow.cookies.take(in.cookieURL, j, cookies)
	}
	if in.readsBody {
		a.Decompress()
	}
	if len(in.statuses) > 0 {
		if o.expected = slices.ContainsFunc(in.statuses, func(s Statuses) bool { return s.First <= o.Status && o.Status <= s.Last }); !o.expected {
			o.failed = in.fail(&in.status, nil, j, o, a)
			return
		}
	}
	for _, c := range in.checks {
		*room = c.want.render((*room)[:0], j)
		if !c.Holds(a, unsafe.String(unsafe.SliceData(*room), len(*room))) {
			if o.isFailure() {
				// An error page fails every check, and its status says more than they do.
				o.failed = in.fail(&in.status, nil, j, o, a)
			} else {
				o.failed = in.fail(&c.rule, &c.Source, j, o, a)
			}
			return
		}
	}
	if !o.isFailure() {
		o.failed = in.save(j, o, a)
	} else if in.quotesAnyFailure {
		o.failed = in.fail(&rule{}, nil, j, o, a)
	}
}

// fail takes the source at which the rule looked, or nil for the status.
func (in *inspection) fail(r *rule, at *check.Source, j *job, o *outcome, a *check.Answer) *failedRule {
	if j.warmup {
		return &failedRule{name: r.name}
	}
	if first := r.first.Load(); first != nil && !in.quotesAnyFailure {
		return first
	}
	if !in.readsBody {
		a.Decompress()
	}
	var quote check.Quote
	if at != nil {
		quote = at.Describe(a)
	} else {
		message, _ := a.Get("grpc-message")
		if text := strings.TrimSpace(cmp.Or(string(message), string(a.Body))); text == "" {
			quote.Before = "got " + o.Status.String()
		} else {
			quote = check.NewQuote("got "+o.Status.String()+": ", text, "")
		}
	}
	if j.request.uses&dataValue != 0 && !in.quotesAnyFailure {
		quote.After += " (for " + filepath.Base(in.secrets.data.Rows[j.row].Where) + ")"
	}
	failed := &failedRule{r.name, example{quote, in.secrets.of(j, in.unsaved(o.Status, a)...)}}
	r.first.Store(failed)
	return failed
}
