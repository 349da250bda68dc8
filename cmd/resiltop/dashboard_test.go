package main

import "testing"

func TestDashboardSaysWhatToTypeInstead(t *testing.T) {
	for args, want := range map[string]string{
		"":               "resiltop demo",
		"snapsot":        "did you mean: resiltop snapshot",
		"status :9101":   `no command "status"`,
		"demo storm":     "takes only flags",
		"replay":         "name one recording",
		"replay main.go": "is not a recording",
	} {
		expectCommand(t, args, 2, want)
	}
}

func TestDashboardWithoutATerminalPrintsItsRows(t *testing.T) {
	page := savedAs(t, "saved.prom", "\ufeffresil_in_flight{caller=\"支付\",dependency=\"db\"} 7\r\n")
	expectCommand(t, page, 0, "支付 -> db", "7/-")
}
