package main

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

const tokenLife = 10 * time.Second

type login struct {
	user    string
	expires time.Time
}

type order struct {
	ID    int64  `json:"id"`
	User  string `json:"user"`
	SKU   string `json:"sku"`
	State string `json:"state"`
}

// shop keeps everything in memory, until it is stopped.
type shop struct {
	mu     sync.Mutex
	logins map[string]login
	orders map[int64]*order
}

// endpoint returns a status and a value to send as JSON. It runs under the lock.
type endpoint func(r *http.Request, user string) (status int, answer any)

type problem struct {
	Error string `json:"error"`
}

func newShop() http.Handler {
	s := &shop{logins: map[string]login{}, orders: map[int64]*order{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /login", s.serve(s.logIn))
	mux.HandleFunc("GET /me", s.serve(loggedIn(me)))
	mux.HandleFunc("POST /orders", s.serve(loggedIn(s.create)))
	mux.HandleFunc("GET /orders/{id}", s.serve(loggedIn(s.advance(""))))
	mux.HandleFunc("POST /orders/{id}/pay", s.serve(loggedIn(s.advance("paid"))))
	return mux
}

func (s *shop) serve(handle endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		login := s.logins[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
		if time.Now().After(login.expires) {
			login.user = ""
		}
		status, answer := handle(r, login.user)
		s.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(answer)
	}
}

func loggedIn(handle endpoint) endpoint {
	return func(r *http.Request, user string) (int, any) {
		if user == "" {
			return http.StatusUnauthorized, problem{"the token is wrong or has expired"}
		}
		return handle(r, user)
	}
}

// logIn takes any user whose password is the name followed by "-secret".
func (s *shop) logIn(r *http.Request, _ string) (int, any) {
	var in struct{ User, Password string }
	if json.NewDecoder(r.Body).Decode(&in) != nil || in.User == "" || in.Password != in.User+"-secret" {
		return http.StatusUnauthorized, problem{"wrong user or password"}
	}
	token := rand.Text()
	s.logins[token] = login{in.User, time.Now().Add(tokenLife)}
	return http.StatusOK, map[string]string{"access_token": token}
}

func me(_ *http.Request, user string) (int, any) {
	return http.StatusOK, map[string]string{"user": user}
}

func (s *shop) create(r *http.Request, user string) (int, any) {
	var in struct{ SKU string }
	if json.NewDecoder(r.Body).Decode(&in) != nil || in.SKU == "" {
		return http.StatusBadRequest, problem{"an order needs a sku"}
	}
	// As in many real systems, the IDs are too large for a float.
	o := &order{ID: 1<<60 + int64(len(s.orders)), User: user, SKU: in.SKU, State: "open"}
	s.orders[o.ID] = o
	return http.StatusCreated, *o
}

// advance answers with an order, after it has moved to the state, if one is given.
func (s *shop) advance(state string) endpoint {
	return func(r *http.Request, user string) (int, any) {
		id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64)
		o := s.orders[id]
		if o == nil || o.User != user {
			return http.StatusNotFound, problem{"no such order"}
		}
		if state != "" {
			o.State = state
		}
		return http.StatusOK, *o
	}
}
