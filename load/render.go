package load

import (
	"encoding/binary"
	"math/rand/v2"
	"net/url"

	"github.com/google/uuid"

	"github.com/resiltop/resiltop/load/internal/wire"
)

// compiled is a request that is ready to send.
type compiled struct {
	name, origin int
	path, body   template
	header       []headerTemplate
	rpc          *rpc // nil unless it is for gRPC
	// uses has the kinds of value that it needs, checksUse those that its checks
	// need, and takes those that it and all the steps after it need.
	uses, checksUse, takes valueKind
	// label is its own name, without its flow's.
	label string
	base  *url.URL
	step  *step // nil outside a flow

	// keep is what inspect needs of an answer, and bodyRoom how much of its body, if not all.
	keep     wire.Keep
	bodyRoom int
	// inspect, if set, sees each answer, outside the engine's lock. The answer's
	// bytes last only until it returns.
	inspect func(j *job, o *outcome, a *wire.Answer, room *[]byte)

	// fixed has the parts that hold no value.
	fixed   wire.Request
	isFixed bool
}

type headerTemplate struct {
	name  string
	value template
	// optional leaves the header out when its value is empty.
	optional bool
}

// scratch is room for rendering a request.
type scratch struct {
	request    wire.Request
	text, body []byte
	wanted     []byte // by a check
	header     []wire.Field
	message    []byte // the body, encoded for gRPC
}

// prepare renders once what holds no value. It follows any change to r.
func (r *compiled) prepare() {
	r.uses = r.path.uses() | r.body.uses()
	for _, h := range r.header {
		r.uses |= h.value.uses()
	}
	r.fixed.Keep, r.fixed.Body, r.fixed.Fixed, r.isFixed = r.keep, nil, false, false
	if r.body.uses() == 0 {
		r.fixed.Body = r.body.render(nil, &job{})
	}
	if r.uses == 0 {
		r.fixed = *r.render(&job{}, &scratch{})
		r.fixed.Fixed, r.isFixed = true, true
	}
	r.uses |= r.checksUse
}

// render returns a request that lasts until s is used again.
func (r *compiled) render(j *job, s *scratch) *wire.Request {
	if r.isFixed {
		return &r.fixed
	}
	s.request = r.fixed
	if r.body.uses() != 0 {
		s.body = r.body.render(s.body[:0], j)
		s.request.Body = s.body
	}
	// When the text outgrows its room, earlier values stay good in the old one.
	s.text = r.path.render(s.text[:0], j)
	s.request.Path, s.header = s.text, s.header[:0]
	for _, h := range r.header {
		start := len(s.text)
		if s.text = h.value.render(s.text, j); len(s.text) > start || !h.optional {
			s.header = append(s.header, wire.Field{Name: h.name, Value: s.text[start:]})
		}
	}
	s.request.Header = s.header
	return &s.request
}

// newUUID is uuid.New without its allocation. It ignores the seed: a repeated
// idempotency key would have the server replay an old answer.
func newUUID() (id uuid.UUID) {
	binary.LittleEndian.PutUint64(id[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	id[6] = id[6]&0x0f | 0x40 // version 4
	id[8] = id[8]&0x3f | 0x80 // the standard variant
	return id
}
