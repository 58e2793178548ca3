package exclude

import (
	"encoding/binary"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

// verdict is what becomes of an element.
type verdict uint8

const (
	keep verdict = iota
	replace
	remove
)

var null = bsoncore.Value{Type: bsoncore.TypeNull}

// judge decides on one element. The value it returns counts only with replace.
type judge func(key []byte, element bsoncore.Value) (bsoncore.Value, verdict, error)

// rewrite applies decide to each element of a document or an array. It copies
// nothing until an element changes, and says keep if none did.
func rewrite(container bsoncore.Value, decide judge) (bsoncore.Value, verdict, error) {
	src := container.Data
	if !framed(src) {
		return bsoncore.Value{}, remove, extjson.ErrMalformed
	}
	var out []byte
	for at, end := 4, len(src)-1; at < end; {
		element, _, ok := bsoncore.ReadElement(src[at:end])
		value, err := element.ValueErr()
		if !ok || err != nil {
			return bsoncore.Value{}, remove, extjson.ErrMalformed
		}
		key := element.KeyBytes()
		value, decision, err := decide(key, value)
		if err != nil {
			return bsoncore.Value{}, remove, err
		}
		if decision != keep && out == nil {
			out = append(make([]byte, 0, len(src)), src[:at]...)
		}
		switch {
		case decision == replace:
			out = append(append(append(append(out, byte(value.Type)), key...), 0), value.Data...)
		case decision == keep && out != nil:
			out = append(out, element...)
		}
		at += len(element)
	}
	if out == nil {
		return container, keep, nil
	}
	out = append(out, 0)
	binary.LittleEndian.PutUint32(out, uint32(len(out)))
	return bsoncore.Value{Type: container.Type, Data: out}, replace, nil
}
