package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/load/check"
	"github.com/resiltop/resiltop/load/internal/grpc"
	"github.com/resiltop/resiltop/load/internal/wire"
)

// maxRowsChecked bounds the time that it takes to start. A message that a later
// row spoils is a failed request.
const maxRowsChecked = 10_000

var (
	methodPath = regexp.MustCompile(`^/([\w.]+)[/.](\w+)$`) // ghz writes the dot
	grpcType   = regexp.MustCompile(`(?i)^application/grpc($|[+;])`)
	anyType    = regexp.MustCompile(`"@type"\s*:\s*"[^"]*/([\w.]+)"`)
)

// rpc is what a gRPC request adds to an HTTP/2 one.
type rpc struct {
	service, name string
	// where and bodyWhere begin its errors.
	where, bodyWhere string
	// anyTypes are those that the message names.
	anyTypes []string
	method   *grpc.Method // nil until the types are known
}

// newRPC also makes r the HTTP/2 request that carries the call.
func newRPC(r *Request, t *target) (*rpc, error) {
	path := methodPath.FindStringSubmatch(t.path[0].text)
	switch {
	case path == nil || t.path.uses() != 0:
		return nil, fmt.Errorf("URL %.200q: name one method, as in grpc://localhost:50051/package.Service/Method", t.shown)
	case r.Method != "" && r.Method != http.MethodPost:
		return nil, fmt.Errorf("a gRPC request cannot be a %s; leave the method out", r.Method)
	case r.HTTP == HTTP1:
		return nil, errors.New("a gRPC request cannot use HTTP/1.1")
	}
	t.path = template{{text: "/" + path[1] + "/" + path[2]}}
	r.Method, r.HTTP, r.Name = http.MethodPost, HTTP2, cmp.Or(r.Name, t.shown)
	// These describe the JSON as it was typed, and not what is sent.
	r.Header = slices.DeleteFunc(slices.Clone(r.Header), func(h Header) bool {
		return slices.Contains([]string{"content-type", "content-length", "te"}, strings.ToLower(h.Name))
	})
	r.AddMissing(Header{Name: "content-type", Value: "application/grpc"}, Header{Name: "te", Value: "trailers"})
	call := &rpc{
		service: path[1], name: path[2],
		where:     strings.TrimPrefix(r.Where+": "+t.shown, ": "),
		bodyWhere: strings.TrimPrefix(cmp.Or(r.BodyWhere, r.Where)+": the message for "+path[2], ": "),
	}
	for _, found := range anyType.FindAllStringSubmatch(r.Body, -1) {
		call.anyTypes = append(call.anyTypes, found[1])
	}
	return call, nil
}

// typeFinder gives gRPC requests their types.
type typeFinder struct {
	plan     *Plan
	origins  []*origin
	secrets  *secrets
	requests []*compiled // those for gRPC
	slots    int         // for saved values
	given    *grpc.Types // nil without a descriptor set
}

func (c *compiler) typeFinder() (f *typeFinder, err error) {
	f = &typeFinder{plan: c.plan, origins: c.origins, secrets: &c.secrets, requests: c.rpcs, slots: len(c.saved.all)}
	if c.plan.Descriptors != nil {
		if f.given, err = grpc.ParseTypes(c.plan.Descriptors); err != nil {
			return nil, fmt.Errorf("the protoset file: %w", err)
		}
	}
	return f, nil
}

// prepare makes the job's request ready to send, if it is for gRPC. The job
// gives values to the headers that reflection may need.
func (f *typeFinder) prepare(ctx context.Context, j *job) error {
	err := f.bind(ctx, j)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errors.New("interrupted while asking for gRPC types; no load was sent")
	}
	return errors.New(f.secrets.of(j).Hide(err.Error()))
}

func (f *typeFinder) bind(ctx context.Context, j *job) error {
	r := j.request
	f.plan.History.mu.Lock()
	defer f.plan.History.mu.Unlock()
	if r.rpc == nil || r.rpc.method != nil {
		return nil
	}
	types, err := f.find(ctx, j)
	if err != nil {
		return errorAt(r.rpc.where, err)
	}
	method, err := types.Method(r.rpc.service, r.rpc.name)
	if err != nil {
		return errorAt(r.rpc.where, err)
	}
	if err := f.encodeAhead(r, method); err != nil {
		return errorAt(r.rpc.bodyWhere, err)
	}
	r.rpc.method = method
	r.fixed.Keep |= wire.KeepHeader
	return nil
}

func (f *typeFinder) find(ctx context.Context, j *job) (types *grpc.Types, err error) {
	if f.given != nil {
		return f.given, nil
	}
	call, o := j.request.rpc, f.origins[j.request.origin]
	key := fmt.Sprint(o.address, " ", call.service, call.anyTypes)
	if types = f.plan.History.types[key]; types != nil {
		return types, nil
	}
	reflection := grpc.Reflection{Exchange: func(call *wire.Call) {
		// A short timeout is meant for the load.
		call.Deadline = max(f.plan.Timeout, DefaultTimeout)
		o.exchange(ctx, call)
	}}
	for _, h := range j.request.header {
		if value := h.value.render(nil, j); len(value) > 0 {
			reflection.Header = append(reflection.Header, wire.Field{Name: h.name, Value: value})
		}
	}
	if types, err = reflection.Types(call.service, call.anyTypes); err != nil {
		return nil, err
	}
	if f.plan.History.types == nil {
		f.plan.History.types = map[string]*grpc.Types{}
	}
	f.plan.History.types[key] = types
	return types, nil
}

// encodeAhead encodes a message that holds no value, and tries one that does
// with the values that are known now.
func (f *typeFinder) encodeAhead(r *compiled, method *grpc.Method) (err error) {
	uses := r.body.uses()
	switch {
	case uses == 0:
		r.fixed.Body, err = method.Encode(nil, r.body.render(nil, &job{}))
	case uses&savedValue != 0:
		// Made-up values may fit no field, but the names around them must be right.
		standIn := &session{memory: memory{values: slices.Repeat([]check.Value{{Text: "0", JSON: "null"}}, f.slots)}}
		if _, err := method.Encode(nil, r.body.render(nil, &job{sequence: 1, session: standIn})); grpc.IsUnknownField(err) {
			return err
		}
	case uses&dataValue == 0:
		_, err = method.Encode(nil, r.body.render(nil, &job{sequence: 1}))
	default:
		rows := f.plan.Data.Rows
		for i, row := range rows[:min(len(rows), maxRowsChecked)] {
			if _, err := method.Encode(nil, r.body.render(nil, &job{sequence: 1, row: i})); err != nil {
				return fmt.Errorf("with the values of %s, %w", row.Where, err)
			}
		}
	}
	return err
}

// prepareAll prepares the gRPC requests of the load. Reflection gets the first login's values.
func (f *typeFinder) prepareAll(ctx context.Context, accounts []*account) error {
	j := job{sequence: 1, id: newUUID(), session: &session{memory: newFlow(f.slots).memory}}
	if len(accounts) > 0 {
		j.row, j.session = accounts[0].row, accounts[0].session.Load()
	}
	for _, j.request = range f.requests {
		if err := f.prepare(ctx, &j); err != nil {
			return err
		}
	}
	return nil
}
