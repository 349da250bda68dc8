package resilkey

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

const recordVersion = 1

// A record is what the store holds for a key: a holder while the handler runs,
// and then a response.
type record struct {
	Version int `json:"version"`
	fingerprint
	Holder   string    `json:"holder,omitempty"`
	Response *response `json:"response,omitempty"`
	// Withdrawn means that the holder has given the key up, and anyone may take it.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

type response struct {
	Status   int     `json:"status"`
	Header   []field `json:"header,omitempty"`
	Body     []byte  `json:"body,omitempty"`
	Trailer  []field `json:"trailer,omitempty"`
	TooLarge bool    `json:"too_large,omitempty"`
}

// A field's values are bytes, because JSON would alter those that are not UTF-8.
type field struct {
	Name   string   `json:"name"`
	Values [][]byte `json:"values"`
}

func newField(name string, values []string) field {
	f := field{Name: name}
	for _, value := range values {
		f.Values = append(f.Values, []byte(value))
	}
	return f
}

func (f field) strings() (values []string) {
	for _, value := range f.Values {
		values = append(values, string(value))
	}
	return values
}

func (r record) encode() []byte {
	r.Version = recordVersion
	data, _ := json.Marshal(r) // Numbers, strings and bytes always encode.
	return data
}

func decodeRecord(data []byte) (record, error) {
	var r record
	err := json.Unmarshal(data, &r)
	switch {
	case r.Version > recordVersion:
		return r, fmt.Errorf("its record has version %d, and this release reads up to version %d; upgrade this service", r.Version, recordVersion)
	case err != nil:
		return r, fmt.Errorf("its record is damaged: %w", err)
	case r.Version < 1 || r.Response != nil && (r.Response.Status < 200 || r.Response.Status > 999):
		return r, errors.New("its record is damaged: the version or the status is missing")
	}
	return r, nil
}

// failure is a response in place of one that the handler did not complete.
func failure(status int, message string) *response {
	return &response{
		Status: status,
		Header: []field{newField("Content-Type", []string{"text/plain; charset=utf-8"})},
		Body:   []byte(message + "\n"),
	}
}

func (r *response) send(w http.ResponseWriter) {
	for _, f := range r.Header {
		w.Header()[f.Name] = f.strings()
	}
	for _, f := range r.Trailer {
		w.Header().Add("Trailer", f.Name)
	}
	w.WriteHeader(r.Status)
	_, _ = w.Write(r.Body) // A client that has left will ask again.
	for _, f := range r.Trailer {
		w.Header()[f.Name] = f.strings()
	}
}
