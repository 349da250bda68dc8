package load

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/resiltop/resiltop/load/check"
)

// maxSaved bounds a saved value, and so the memory of the flows in progress.
const maxSaved = 64 << 10

// Save takes a value from an answer, for {{saved.NAME}} in later requests. An
// answer without the value is a failed request.
type Save struct {
	Name string
	From check.Source
	// Where names it in errors.
	Where string
}

// variable is a name under which values are saved.
type variable struct {
	name string
	slot int
	// These say where it is used, which limits the values that it can take.
	inHeader, asLink bool
}

// variables are those of a plan, and which of them the request at hand can use.
type variables struct {
	all   []*variable
	known []*variable
}

func find(list []*variable, name string) *variable {
	if i := slices.IndexFunc(list, func(v *variable) bool { return v.name == name }); i >= 0 {
		return list[i]
	}
	return nil
}

// declare gives a slot to each name that the plan saves anywhere.
func (v *variables) declare(p *Plan) {
	for r := range p.AllRequests() {
		for _, s := range r.Save {
			if find(v.all, s.Name) == nil {
				v.all = append(v.all, &variable{name: s.Name, slot: len(v.all)})
			}
		}
	}
}

// notYetSaved is a use of a value that some request saves, but none before this one.
type notYetSaved string

func (name notYetSaved) Error() string {
	return fmt.Sprintf("{{saved.%s}} has no value here; save it in setup, or in an earlier step of the same flow", string(name))
}

func (v *variables) use(name string, at place) (template, error) {
	used := find(v.known, name)
	switch {
	case find(v.all, name) == nil:
		return nil, fmt.Errorf("nothing saves {{saved.%.40s}}; give an earlier request a key such as save: {%.40[1]s: json.PATH}", name)
	case used == nil:
		return nil, notYetSaved(name)
	}
	used.inHeader, used.asLink = used.inHeader || at == inHeader, used.asLink || at == asLink
	return template{{kind: savedValue, slot: used.slot, place: at}}, nil
}

type boundSave struct {
	from check.Source
	into *variable
	rule
}

var variableName = regexp.MustCompile(`^[\p{L}\p{N}_.-]+$`)

// compileSaves comes last for a request, which cannot use what it saves itself.
func (c *compiler) compileSaves(r *Request, out *compiled, in *inspection) error {
	for _, s := range r.Save {
		if !variableName.MatchString(s.Name) {
			return errorAt(s.Where, fmt.Errorf("%.40q cannot name a saved value; use letters, digits, _ and -", s.Name))
		}
		if out.rpc != nil {
			s.From = s.From.ForProtobuf()
		}
		name := fmt.Sprintf("save %s from %s", s.Name, s.From)
		bound := &boundSave{from: s.From, into: find(c.saved.all, s.Name), rule: rule{name: name}}
		in.saves, in.readsBody = append(in.saves, bound), in.readsBody || s.From.NeedsBody()
		c.saved.known = append(c.saved.known, bound.into)
	}
	return nil
}

func (in *inspection) save(j *job, o *outcome, a *check.Answer) *failedRule {
	for _, s := range in.saves {
		value, found := s.from.Find(a)
		if !found || value.IsEmpty() {
			return in.fail(&s.rule, &s.from, j, o, a)
		}
		in.secrets.seen.Add(value.Text)
		if s.into.asLink {
			value.Link = linkPath(j, value.Text)
		}
		if problem := s.into.problem(value); problem != "" {
			return &failedRule{s.name, example{quote: check.Quote{Before: problem}}}
		}
		if j.flow != nil {
			j.flow.values[s.into.slot] = value.Clone()
		} else if j.session != nil {
			j.session.account.replace(s.into.slot, value)
		}
	}
	return nil
}

func (v *variable) problem(value check.Value) string {
	switch {
	case len(value.Text) > maxSaved:
		return fmt.Sprintf("the value is over the limit of %d KiB", maxSaved>>10)
	case v.inHeader && !httpguts.ValidHeaderFieldValue(value.Text):
		return "the value holds a line break or control character, which a header cannot carry"
	case v.asLink && value.Link == "":
		return "the value is not a link"
	}
	return ""
}

// linkPath is a link's path and query, as read from the request that got it, or
// empty if it is no link. The host is left out, so that an answer cannot send
// the load, or a token, elsewhere.
func linkPath(j *job, link string) string {
	from, errFrom := url.ParseRequestURI(string(j.request.path.render(nil, j)))
	to, errTo := url.Parse(link)
	if errFrom != nil {
		from = &url.URL{Path: "/"}
	}
	if errTo != nil || to.Opaque != "" {
		return ""
	}
	return strings.ReplaceAll(from.ResolveReference(to).RequestURI(), " ", "%20")
}

// unsaved are the values that an answer would have given, had it passed its
// checks. An error page gives none.
func (in *inspection) unsaved(status Status, a *check.Answer) (values []string) {
	for _, s := range in.saves {
		if value, _ := s.from.Find(a); !value.IsEmpty() && !status.Failed() {
			values = append(values, strings.Clone(value.Text))
		}
	}
	for _, cookie := range a.Cookies() {
		values = append(values, cookie.Value)
	}
	return values
}

// saved is the flow's own value, or else the login's.
func (j *job) saved(slot int) *check.Value {
	if j.flow != nil && j.flow.values[slot].Text != "" {
		return &j.flow.values[slot]
	}
	return &j.session.values[slot]
}

// appendSaved keeps the type of a value that goes from JSON into JSON.
func appendSaved(to []byte, value *check.Value, at place) []byte {
	switch {
	case at == inJSON && value.JSON != "":
		return append(to, value.JSON...)
	case at == inJSONString && strings.HasPrefix(value.JSON, `"`):
		return append(to, value.JSON[1:len(value.JSON)-1]...)
	case at == asLink:
		return append(to, value.Link...)
	}
	return append(to, at.escape(value.Text)...)
}
