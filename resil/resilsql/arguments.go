package resilsql

import (
	"database/sql/driver"
	"errors"
	"fmt"
)

// convert checks arguments as database/sql would have, had it known the
// connection and the statement. The statement may be nil.
func convert(c driver.Conn, s driver.Stmt, args []driver.NamedValue) ([]driver.NamedValue, error) {
	checker, ok := s.(driver.NamedValueChecker)
	if !ok {
		checker, _ = c.(driver.NamedValueChecker)
	}
	converted := args[:0]
	for _, arg := range args {
		arg.Ordinal = len(converted) + 1
		converted = append(converted, arg)
		value, err := &converted[len(converted)-1], driver.ErrSkip
		if checker != nil {
			err = checker.CheckNamedValue(value)
		}
		if errors.Is(err, driver.ErrSkip) {
			value.Value, err = driver.DefaultParameterConverter.ConvertValue(value.Value)
		}
		if errors.Is(err, driver.ErrRemoveArgument) {
			converted = converted[:len(converted)-1]
		} else if err != nil {
			return nil, fmt.Errorf("sql: converting argument %d: %w", arg.Ordinal, err)
		}
	}
	if s != nil && s.NumInput() >= 0 && s.NumInput() != len(converted) {
		return nil, fmt.Errorf("sql: expected %d arguments, got %d", s.NumInput(), len(converted))
	}
	return converted, nil
}

// positional gives the arguments of a statement that takes no context.
func positional(args []driver.NamedValue) ([]driver.Value, error) {
	values := make([]driver.Value, len(args))
	for i, arg := range args {
		if arg.Name != "" {
			return nil, errors.New("sql: the driver supports no named parameters")
		}
		values[i] = arg.Value
	}
	return values, nil
}
