package load

import (
	"maps"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/load/check"
)

// secrets are the parts of a plan that must stay out of a quoted answer, since
// a server may echo what it was sent.
type secrets struct {
	// fromEnv came from the environment, and are among the fixed ones too.
	fromEnv []string
	fixed   map[string]bool
	data    *Data
	// seen gets every saved value and cookie as it comes.
	seen *check.Seen
}

// addColumns takes every user's password, for an answer that shows another user's.
func (s *secrets) addColumns() {
	if s.data == nil {
		return
	}
	for i, name := range s.data.Columns {
		if !check.SecretName.MatchString(name) {
			continue
		}
		for _, row := range s.data.Rows {
			if i < len(row.Values) {
				s.seen.Add(row.Values[i])
			}
		}
	}
}

func (s *secrets) add(values ...string) {
	if s.fixed == nil {
		s.fixed = map[string]bool{}
	}
	for _, value := range values {
		s.fixed[value] = true
	}
}

// addHeader also takes a value's parts, as the token in "Bearer token".
func (s *secrets) addHeader(name string, value template) {
	if !check.SecretName.MatchString(name) {
		return
	}
	for _, p := range value {
		for part := range strings.FieldsFuncSeq(p.text, func(r rune) bool { return r == ' ' || r == ';' || r == '=' }) {
			if !strings.EqualFold(part, "Bearer") && !strings.EqualFold(part, "Basic") {
				s.add(part)
			}
		}
	}
}

// addFields takes the passwords and keys that are typed into a URL or a body.
func (s *secrets) addFields(r *compiled) {
	for _, p := range slices.Concat(r.path, r.body) {
		s.add(check.SecretsIn(p.text)...)
	}
}

// of adds what is secret about one request.
func (s *secrets) of(j *job, more ...string) check.Secrets {
	all := slices.AppendSeq(more, maps.Keys(s.fixed))
	if j.flow != nil {
		all = j.flow.appendSecrets(all)
	}
	if j.session != nil {
		all = j.session.appendSecrets(all)
	}
	if s.data != nil {
		for i, value := range s.data.Rows[j.row].Values {
			if i < len(s.data.Columns) && check.SecretName.MatchString(s.data.Columns[i]) {
				all = append(all, value)
			}
		}
	}
	return check.Secrets{Own: all, Seen: s.seen}
}

// failureMessage is loadgen's own text. Only that of a bad message quotes the request.
func (s *secrets) failureMessage(j *job, o *outcome) string {
	if o.Failure == BadMessage {
		return s.of(j).Hide(o.Detail.Error())
	}
	return s.hideEnv(o.Detail.Error())
}

// hideEnv is for a message that may name the host of a URL from the environment.
func (s *secrets) hideEnv(message string) string {
	for _, secret := range s.fromEnv {
		message = strings.ReplaceAll(message, secret, "***")
	}
	return message
}

// memory is what a flow or a login has taken from its answers.
type memory struct {
	values  []check.Value // by slot
	cookies jar
}

func (m *memory) appendSecrets(to []string) []string {
	for _, value := range m.values {
		to = append(to, value.Text)
	}
	for _, set := range m.cookies.sets {
		for _, cookie := range set.cookies {
			to = append(to, cookie.Value)
		}
	}
	return to
}
