package check

import (
	"strconv"
	"testing"
)

func TestQuotesHideWhatOtherUsersWereGiven(t *testing.T) {
	all := Secrets{Own: []string{"a coupon for ada"}, Seen: &Seen{}}
	for _, secret := range []string{"plum", "7", "/orders/a b", "a coupon for bob and all his friends", "5f1c2a9e-77b0-4c1d-9d3e-0a1b2c3d4e5f"} {
		all.Seen.Add(secret)
	}
	for text, want := range map[string]string{
		"plums and pears":                "***s and pears",
		"cGx1bQ==":                       "***==",
		"order 7 of 170":                 "order *** of 170",
		`\/orders\/a b, %2Forders%2Fa+b`: "***, ***",
		"used a coupon for bob and all his friends.": "used ***.",
		"id 5f1c2a9e-77b0-4c1d-9d3e-0a1b2c3d4e5f":    "id ***",
	} {
		if got := all.Show(NewQuote("got 7: ", text, "")); got != "got 7: "+want {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func TestQuotesStayReadableAfterManySecrets(t *testing.T) {
	seen := &Seen{}
	for i := range 20_000 {
		seen.Add("c-" + strconv.Itoa(i))
	}
	const text = `{"error": "the cart is empty, so there is nothing to pay"}`
	if got := (Secrets{Seen: seen}).Show(NewQuote("", text, "")); got != text {
		t.Error(got)
	}
}

func BenchmarkSeenAdd(b *testing.B) {
	seen := &Seen{}
	for i := 0; b.Loop(); i++ {
		seen.Add(strconv.Itoa(i))
	}
}
