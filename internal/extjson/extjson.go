// Package extjson writes BSON bytes as JSON in one pass, with no value in
// between and no allocation other than growing the destination. It also reads
// canonical Extended JSON back.
//
// The Extended JSON modes match the driver's MarshalExtJSON byte for byte.
// Every function may overwrite the spare capacity of dst, beyond what it returns.
package extjson

import (
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Mode is a way to write the BSON types that JSON lacks.
type Mode uint8

const (
	// Canonical is Extended JSON v2 that keeps every type.
	Canonical Mode = iota
	// Relaxed is Extended JSON v2 with bare numbers and readable dates.
	Relaxed
	// Plain is ordinary JSON whose values have the types that package schema names.
	Plain
)

// Modes maps the values of json_marshal_mode to modes.
var Modes = map[string]Mode{"canonical": Canonical, "relaxed": Relaxed, "plain": Plain}

// MaxDepth is the deepest nesting that is encoded. A server allows 200 levels
// and can be set to allow 1,000; a change event adds a few of its own.
const MaxDepth = 1024

var (
	// ErrMalformed reports bytes that are not BSON.
	ErrMalformed = errors.New("malformed BSON")
	// ErrTooDeep reports nesting past MaxDepth.
	ErrTooDeep = fmt.Errorf("BSON is nested more than %d levels deep", MaxDepth)
)

// AppendDocument appends doc as a JSON object, its fields in stored order.
// On an error it returns dst as it was.
func AppendDocument(dst []byte, doc bson.Raw, mode Mode) ([]byte, error) {
	return AppendValue(dst, bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: doc}, mode)
}

// AppendValue appends v as a JSON value. On an error it returns dst as it was.
func AppendValue(dst []byte, v bson.RawValue, mode Mode) ([]byte, error) {
	// Short strings are read a word at a time up to their slice's capacity,
	// which must not reach memory that another goroutine writes.
	out, size, err := appendValue(dst, v.Type, slices.Clip(v.Value), mode, 0)
	if err != nil {
		return dst, err
	}
	if size != len(v.Value) {
		return dst, malformed(v.Type)
	}
	return out, nil
}

// AppendString appends s as a quoted JSON string. Each byte that is not valid
// UTF-8 becomes U+FFFD.
func AppendString(dst []byte, s string) []byte {
	return appendQuoted(dst, slices.Clip([]byte(s)))
}

func malformed(t bson.Type) error {
	return fmt.Errorf("%w: bad value of type 0x%02x (%s)", ErrMalformed, byte(t), t)
}
