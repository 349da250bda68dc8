package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/resiltop/resiltop/internal/testdb"
	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilyaml"
)

func TestTheStockPageReadsItsDatabase(t *testing.T) {
	postgres := testdb.Postgres(t)
	policies, err := resilyaml.Watch(resil.NewRegistry("storefront"), "policies.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defer policies.Close()
	db, err := openDatabase(policies, postgres.URL("storefront"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	schema, err := os.ReadFile("schema.sql")
	if err == nil {
		_, err = db.Exec(string(schema))
	}
	if err != nil {
		t.Fatal(err)
	}
	wantPage := func(item string, status int, text string) {
		t.Helper()
		page, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		request.SetPathValue("item", item)
		if stockPage(db)(page, request); page.Code != status || page.Body.String() != text+"\n" {
			t.Errorf("%s: got %d %q, want %d %q", item, page.Code, page.Body, status, text)
		}
	}
	wantPage("tea", http.StatusOK, "120 in stock")
	wantPage("it's", http.StatusNotFound, "404 page not found")
	postgres.Stop()
	wantPage("tea", http.StatusServiceUnavailable, "try again later")
}
