package resil

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/resiltop/resiltop/resil/internal/spelling"
	"github.com/resiltop/resiltop/resil/resiladmin"
)

// AdminOption changes an admin endpoint.
type AdminOption func(*admin)

// AdminLog sends the record of changes to log instead of the registry's.
func AdminLog(log *slog.Logger) AdminOption { return func(a *admin) { a.log = log } }

// AdminHandler returns the endpoint through which operators change the guards'
// settings while the service runs. Mount it at /resil/, beside the metrics.
// Every request needs the bearer token. Package resiladmin describes the JSON.
func (r *Registry) AdminHandler(token string, options ...AdminOption) (http.Handler, error) {
	// A header cannot carry the newline that ends a token read from a file.
	token = strings.TrimSpace(token)
	if token == "" {
		return nil, errors.New("resil: the admin endpoint needs a token; give it a long random one, or do not mount it")
	}
	a := &admin{registry: r, tokenHash: sha256.Sum256([]byte(token))}
	a.wrongTokens.Interval = time.Minute
	for _, option := range options {
		option(a)
	}
	return a, nil
}

type admin struct {
	registry *Registry
	// Hashes have one length, so comparing them does not give away the token's.
	tokenHash     [sha256.Size]byte
	faultsAllowed bool
	log           *slog.Logger
	wrongTokens   rate.Sometimes // keeps a flood of wrong tokens from filling the log
}

// The server that the endpoint is mounted on may have no limits of its own.
const (
	maxChangeBytes = 16 << 10
	adminReadTime  = 5 * time.Second // for a request's body
)

func (a *admin) logger() *slog.Logger {
	if a.log == nil {
		return a.registry.Log()
	}
	return a.log.With("caller", a.registry.caller)
}

var refusalStatus = map[resiladmin.Reason]int{
	resiladmin.Unauthorized:     http.StatusUnauthorized,
	resiladmin.FaultsNotAllowed: http.StatusForbidden,
	resiladmin.Malformed:        http.StatusBadRequest,
	resiladmin.TooLarge:         http.StatusRequestEntityTooLarge,
	resiladmin.UnknownGuard:     http.StatusNotFound,
	resiladmin.Invalid:          http.StatusUnprocessableEntity,
	resiladmin.Stale:            http.StatusConflict,
	resiladmin.NothingToUndo:    http.StatusConflict,
}

func (a *admin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(adminReadTime)) // not every writer has one
	w.Header().Set(resiladmin.Header, "1")
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	refusal := a.authorize(w, r)
	if refusal == nil {
		refusal = a.route(w, r)
	}
	if refusal != nil {
		w.WriteHeader(refusalStatus[refusal.Reason])
		_ = json.NewEncoder(w).Encode(refusal) // it fails only when the client has gone
	}
}

func (a *admin) authorize(w http.ResponseWriter, r *http.Request) *resiladmin.Refusal {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	isBearer := strings.EqualFold(scheme, "Bearer")
	hash := sha256.Sum256([]byte(strings.TrimSpace(token)))
	if isBearer && subtle.ConstantTimeCompare(hash[:], a.tokenHash[:]) == 1 {
		return nil
	}
	w.Header().Set("WWW-Authenticate", `Bearer realm="resil"`)
	w.Header().Set("Connection", "close") // or net/http would wait for the body before it answers
	if !isBearer {
		return refuse(resiladmin.Unauthorized, "no token; send the header Authorization: Bearer TOKEN")
	}
	// There is no lockout, with which anybody could keep the operators out.
	a.wrongTokens.Do(func() {
		a.logger().Warn("resil: wrong admin token; logged at most once a minute", "from", r.RemoteAddr)
	})
	return refuse(resiladmin.Unauthorized, "wrong token; it must be the one that the service gave to AdminHandler")
}

func (a *admin) route(w http.ResponseWriter, r *http.Request) *resiladmin.Refusal {
	found := path.Base(r.URL.Path) == "guards"
	switch {
	case found && r.Method == http.MethodGet:
		return a.get(w, r)
	case found && r.Method == http.MethodPost:
		return a.post(w, r)
	}
	return refuse(resiladmin.Malformed, "the admin endpoint has GET and POST of /resil/guards")
}

func (a *admin) get(w http.ResponseWriter, r *http.Request) *resiladmin.Refusal {
	guards := a.registry.Guards()
	if query := r.URL.Query(); query.Has("dependency") {
		guard, refusal := a.find(query.Get("dependency"))
		if refusal != nil {
			return refusal
		}
		guards = []*Guard{guard}
	}
	service := resiladmin.Service{Caller: a.registry.caller, FaultsAllowed: a.faultsAllowed, Guards: []resiladmin.State{}}
	for _, g := range guards {
		g.lockOverrides()
		state := g.adminState()
		g.unlockOverrides()
		state.Caller = service.Caller
		service.Guards = append(service.Guards, state)
	}
	_ = json.NewEncoder(w).Encode(service)
	return nil
}

func (a *admin) post(w http.ResponseWriter, r *http.Request) *resiladmin.Refusal {
	change, refusal := readChange(w, r)
	if refusal != nil {
		return refusal
	}
	if change.Caller != "" && change.Caller != a.registry.caller {
		return refuse(resiladmin.UnknownGuard, "this is %s, not %.60q", a.registry.caller, change.Caller)
	}
	guard, refusal := a.find(change.Dependency)
	if refusal != nil {
		return refusal
	}
	log := a.logger()
	result, refusal := guard.change(change, a.faultsAllowed, log)
	if refusal != nil {
		return refusal
	}
	result.Before.Caller, result.After.Caller = a.registry.caller, a.registry.caller
	logChange(log, "resil: settings changed", result, "operator", change.Operator, "from", r.RemoteAddr, "id", result.ID, "change", describeChange(change))
	_ = json.NewEncoder(w).Encode(result)
	return nil
}

const exampleChange = `{"dependency": "risk", "set": {"bulkhead.size": "60"}, "ttl_seconds": 600}`

func readChange(w http.ResponseWriter, r *http.Request) (resiladmin.Change, *resiladmin.Refusal) {
	var change resiladmin.Change
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxChangeBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return change, refuse(resiladmin.TooLarge, "the change is over the limit of %d KiB", maxChangeBytes>>10)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	// Ignoring a misspelt "ttl_seconds" would make a change last for ever.
	decoder.DisallowUnknownFields()
	err = cmp.Or(err, decoder.Decode(&change))
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s cannot take this %s", cmp.Or(wrong.Field, "a change"), wrong.Value)
	}
	if err != nil {
		return change, refuse(resiladmin.Malformed, "reading the change as JSON: %.200v; it should look like %s", err, exampleChange)
	}
	if !json.Valid(body) {
		return change, refuse(resiladmin.Malformed, "there is more after the change; send one JSON object")
	}
	return change, nil
}

func (a *admin) find(name string) (*Guard, *resiladmin.Refusal) {
	if g := a.registry.lookup(name); g != nil {
		return g, nil
	}
	var names []string
	for _, g := range a.registry.Guards() {
		names = append(names, g.Name())
	}
	hint := spelling.Hint(name, names, fmt.Sprintf("; it has %.200s", cmp.Or(strings.Join(names, ", "), "none")))
	return nil, refuse(resiladmin.UnknownGuard, "%s has no guard %.60q%s", a.registry.caller, name, hint)
}
