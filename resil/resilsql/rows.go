package resilsql

import (
	"context"
	"database/sql/driver"
	"io"
	"reflect"

	"github.com/resiltop/resiltop/resil"
)

// rows keeps its query's step open until it is closed.
type rows struct {
	handle  *handle
	step    *resil.Step
	real    driver.Rows
	columns []string // once asked for
	failed  bool
}

func openRows(ctx context.Context, h *handle, query string, open func(context.Context) (driver.Rows, error)) (_ driver.Rows, err error) {
	r := &rows{handle: h}
	r.step, err = h.start(ctx, query, func(ctx context.Context) (err error) {
		r.real, err = open(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *rows) Next(values []driver.Value) error {
	return r.advance(func() error { return r.real.Next(values) })
}

func (r *rows) NextResultSet() error {
	sets, ok := r.real.(driver.RowsNextResultSet)
	if !ok {
		return io.EOF
	}
	r.columns = nil
	return r.advance(sets.NextResultSet)
}

// advance does not take the end of the rows for a failure.
func (r *rows) advance(next func() error) error {
	var end error
	if err := r.handle.resume(r.step, func() error {
		err := next()
		if err == io.EOF { //nolint:errorlint // One that wraps it is a connection that broke.
			end, err = err, nil
		}
		return err
	}); err != nil {
		r.failed = true
		return err
	}
	return end
}

func (r *rows) Close() error {
	return r.handle.finish(r.step, func() error {
		if r.handle.pool.mysql != nil && !r.failed {
			if err := drain(r.real); err != nil {
				_ = r.real.Close()
				return err
			}
		}
		return r.real.Close()
	})
}

// ask puts a question to the driver's rows, if they answer such questions and
// their connection is still theirs.
func ask[Answerer any](r *rows, question func(Answerer)) {
	r.handle.mu.Lock()
	defer r.handle.mu.Unlock()
	if answerer, ok := r.real.(Answerer); ok && r.handle.over == nil {
		question(answerer)
	}
}

func (r *rows) Columns() []string {
	if r.columns == nil {
		ask(r, func(real driver.Rows) { r.columns = real.Columns() })
	}
	return r.columns
}

func (r *rows) HasNextResultSet() (has bool) {
	ask(r, func(real driver.RowsNextResultSet) { has = real.HasNextResultSet() })
	return has
}

func (r *rows) ColumnTypeScanType(i int) reflect.Type {
	t := reflect.TypeFor[any]()
	ask(r, func(real driver.RowsColumnTypeScanType) { t = real.ColumnTypeScanType(i) })
	return t
}

func (r *rows) ColumnTypeDatabaseTypeName(i int) (name string) {
	ask(r, func(real driver.RowsColumnTypeDatabaseTypeName) { name = real.ColumnTypeDatabaseTypeName(i) })
	return name
}

func (r *rows) ColumnTypeLength(i int) (length int64, ok bool) {
	ask(r, func(real driver.RowsColumnTypeLength) { length, ok = real.ColumnTypeLength(i) })
	return length, ok
}

func (r *rows) ColumnTypeNullable(i int) (nullable, ok bool) {
	ask(r, func(real driver.RowsColumnTypeNullable) { nullable, ok = real.ColumnTypeNullable(i) })
	return nullable, ok
}

func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	ask(r, func(real driver.RowsColumnTypePrecisionScale) {
		precision, scale, ok = real.ColumnTypePrecisionScale(i)
	})
	return precision, scale, ok
}
