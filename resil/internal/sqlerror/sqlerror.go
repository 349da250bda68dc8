// Package sqlerror tells a database's answers from its failures.
package sqlerror

import (
	"database/sql"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/resiltop/resiltop/resil"
)

// Classify marks the errors that are a healthy database's answer, or a mistake on
// our side. It leaves the database's failures, and errors that it does not know.
func Classify(err error) error {
	switch known, failure := Recognise(err); {
	case errors.Is(err, sql.ErrNoRows), known && !failure:
		return resil.Ignore(err)
	case ourMistake(err):
		return resil.Blameless(err)
	}
	return err
}

// ourMistake finds what database/sql and pgx say of misuse and of values that do not fit.
func ourMistake(err error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		text := err.Error()
		if strings.HasPrefix(text, "sql: ") || strings.HasPrefix(text, "can't scan into ") || text == "tx is closed" {
			return true
		}
	}
	return false
}

// Recognise reports whether the error came from PostgreSQL or MySQL, and if so
// whether it says that the server is in trouble.
func Recognise(err error) (known, failure bool) {
	type postgresError interface {
		error
		SQLState() string
	}
	if e, ok := errors.AsType[postgresError](err); ok {
		return true, postgresFails(e.SQLState(), field(e, "Severity").String())
	}
	// The MySQL driver's error has no method to know it by.
	for ; err != nil; err = errors.Unwrap(err) {
		if number := field(err, "Number"); number.CanUint() && field(err, "SQLState").IsValid() {
			return true, slices.Contains(mysqlFailures, number.Uint())
		}
	}
	return false, false
}

func field(err error, name string) reflect.Value {
	if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct {
		return v.FieldByName(name)
	}
	return reflect.Value{}
}

func postgresFails(state, severity string) bool {
	switch state {
	case "08P01": // PgBouncer refuses with it, and PostgreSQL gives it for a wrong number of parameters.
		return severity != "ERROR"
	case "53400": // One query went past a limit of its own.
		return false
	}
	// Connection, resources, shutdown or statement_timeout, system, and internal errors.
	return len(state) == 5 && slices.Contains([]string{"08", "53", "57", "58", "XX"}, state[:2])
}

var mysqlFailures = []uint64{
	1021, 1030, 1037, 1041, // out of disk or memory
	1040, 1135, 1203, 1226, // too many connections
	1047, 1053, 1927, // not ready, shutting down, killed
	1152, 1158, 1159, 1160, 1161, // the network
	1969, 3024, // the server's own limit on a statement's time
}
