package load

import (
	"strings"
	"testing"

	"github.com/resiltop/resiltop/load/check"
	"github.com/resiltop/resiltop/load/internal/wire"
)

// BenchmarkInspect is all that a status and a JSON check add to a request, but for reading the body.
func BenchmarkInspect(b *testing.B) {
	const header = "Server:nginx\nDate:Fri, 01 Jan 2027 04:00:00 GMT\nContent-Type:application/json\nContent-Length:1009\nConnection:keep-alive\n"
	body := `{"id":9007199254740993,"customer":{"name":"Ann Example","email":"ann@example.com"},"items":[` +
		strings.Repeat(`{"sku":"A-1001","title":"A plain mug","quantity":2,"price":12.5,"tags":["home","gift"]},`, 10) + `{}],"total":250.0,"state":"paid"}`
	expect := Expect{Status: []Statuses{{200, 200}}, Checks: []check.Check{check.Text(check.Path{"state"}, "paid")}}
	plan := Plan{Requests: []Request{{URL: "http://localhost/", Expect: expect}}, Stages: []Stage{Hold(1, Forever)}}.withDefaults()
	_, requests, err := compile(&plan)
	if err != nil {
		b.Fatal(err)
	}
	j, answer := job{request: requests[0]}, wire.Answer{Header: []byte(header), Body: []byte(body)}
	var room []byte
	var o outcome
	b.ReportAllocs()
	for b.Loop() {
		o = outcome{Outcome: wire.Outcome{Status: 200}}
		if j.request.inspect(&j, &o, &answer, &room); o.failed != nil {
			b.Fatal(o.failed.name)
		}
	}
}
