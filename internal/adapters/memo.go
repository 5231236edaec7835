package adapters

import (
	"encoding/json"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Memo is the key of a value of type T in Run.Memo, which lasts through all the
// steps of a change. T is a string, a protobuf message or plain data. Running
// operations are stored with their memos, so a key keeps its type across releases.
type Memo[T any] string

// ForStep returns a key that is private to the run's current step.
func (m Memo[T]) ForStep(run *Run) Memo[T] { return Memo[T](run.Key) + "/" + m }

// Has reports whether there is a value. The empty string is none.
func (m Memo[T]) Has(run *Run) bool { return run.Memo[string(m)] != "" }

// Get returns the value, or the zero value if there is none.
func (m Memo[T]) Get(run *Run) T { return decode[T](run.Memo[string(m)]) }

// Set puts a value in the memo, which is stored only when Apply returns. If a
// write depends on a value that must survive a crash, set the value in one call
// of Apply and make the write in the next.
func (m Memo[T]) Set(run *Run, value T) { run.Memo[string(m)] = encode(value) }

// Clear drops the value.
func (m Memo[T]) Clear(run *Run) { delete(run.Memo, string(m)) }

// Notes returns plain data as the text of Pool.Notes.
func Notes[T any](notes T) string { return encode(notes) }

// NotesOf returns what Notes was given for a pool, or the zero value if the pool
// is nil or has none.
func NotesOf[T any](pool *Pool) (notes T) {
	if pool == nil {
		return notes
	}
	return decode[T](pool.Notes)
}

// encode panics if the value is not plain data, which is a bug in the adapter.
func encode(value any) string {
	var text []byte
	var err error
	switch value := value.(type) {
	case string:
		return value
	case proto.Message:
		text, err = protojson.Marshal(value)
	default:
		text, err = json.Marshal(value)
	}
	if err != nil {
		panic(err)
	}
	return string(text)
}

// decode panics on a text that encode did not make from a T. The engine then fails
// the operation, which is safer than going on as if nothing had been noted.
func decode[T any](text string) (value T) {
	if text == "" {
		return value
	}
	var err error
	switch zero := any(value).(type) {
	case string:
		value = any(text).(T)
	case proto.Message:
		message := zero.ProtoReflect().New().Interface()
		value, err = message.(T), protojson.Unmarshal([]byte(text), message)
	default:
		err = json.Unmarshal([]byte(text), &value)
	}
	if err != nil {
		panic(err)
	}
	return value
}
