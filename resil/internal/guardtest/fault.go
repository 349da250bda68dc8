package guardtest

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resiladmin"
)

// Inject sets a fault, such as "fault.delay=1s", for an hour and in place of any other.
func (r *Rig) Inject(settings string) {
	r.t.Helper()
	change := resiladmin.Change{Set: map[string]string{"fault": "off"}, TTLSeconds: 3600}
	for pair := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(pair, "=")
		change.Set[name] = value
	}
	r.change(change)
}

// Heal ends the fault.
func (r *Rig) Heal() {
	r.t.Helper()
	r.change(resiladmin.Change{Reset: []string{"fault"}})
}

func (r *Rig) change(c resiladmin.Change) {
	r.t.Helper()
	admin, err := r.Registry.AdminHandler("token", resil.AllowFaults(), resil.AdminLog(slog.New(slog.DiscardHandler)))
	if err != nil {
		r.t.Fatal(err)
	}
	c.Dependency = r.Name()
	body, _ := json.Marshal(c)
	request, answer := httptest.NewRequest(http.MethodPost, "/resil/guards", bytes.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer token")
	if admin.ServeHTTP(answer, request); answer.Code != http.StatusOK {
		r.t.Fatalf("%+v was refused: %s", c, answer.Body)
	}
}
