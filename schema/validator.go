package schema

import (
	"cmp"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Kinds that exist only while a validator is read.
const (
	// kindBinary gives no type: only a value tells a UUID from other bytes.
	kindBinary = kindAny << (iota + 1)
	// kindTimestamp becomes an object with timestampFields.
	kindTimestamp
)

// kindsByTypeName covers the names of both "bsonType" and "type".
var kindsByTypeName = map[string]kinds{
	"null": kindNull, "undefined": kindNull,
	"bool": kindBoolean, "boolean": kindBoolean,
	"int": kindInt32, "long": kindInt64 | kindBigInt64, "double": kindDouble,
	"number": kindInt32 | kindInt64 | kindDouble,
	"date":   kindDate, "timestamp": kindTimestamp, "binData": kindBinary,
	"object": kindObject, "array": kindArray,
	"string": kindString, "objectId": kindString, "decimal": kindString, "regex": kindString,
	"symbol": kindString, "javascript": kindString, "javascriptWithScope": kindString,
	"dbPointer": kindString, "minKey": kindString, "maxKey": kindString,
}

// declareValidator returns the root shape that a validator promises, or nil if it has no $jsonSchema.
func declareValidator(validator bson.Raw) *shape {
	var rules []bson.Raw
	for _, clause := range conjuncts([]bson.Raw{validator}, "$and") {
		rules = append(rules, documents(clause.Lookup("$jsonSchema"))...)
	}
	if len(rules) == 0 {
		return nil
	}
	root := &shape{kinds: kindObject, required: true}
	root.declareFields(conjuncts(rules, "allOf"))
	return root
}

// declare returns the shape of a value to which all the rules apply. What they
// leave open, or say in a way that is not read here, is left to the documents.
func declare(rules []bson.Raw) *shape {
	rules = conjuncts(rules, "allOf")
	allowed := allowedKinds(rules)
	s := &shape{kinds: allowed & allKinds, required: allowed&kindNull == 0}
	if allowed&kindObject != 0 {
		s.declareFields(rules)
	}
	if allowed&kindArray != 0 {
		var items []bson.Raw
		for _, rule := range rules {
			if item, ok := rule.Lookup("items").DocumentOK(); ok {
				items = append(items, item)
			}
		}
		s.elements = declare(items)
		s.elements.required = s.elements.required && s.elements.kinds != 0
	}
	if allowed&kindTimestamp != 0 {
		new(walk).value(s, bson.TypeEmbeddedDocument, timestampFields)
	}
	return s
}

func (s *shape) declareFields(rules []bson.Raw) {
	properties, required := map[string][]bson.Raw{}, map[string]bool{}
	for _, rule := range rules {
		listed, _ := rule.Lookup("properties").DocumentOK()
		elements, _ := listed.Elements()
		for _, property := range elements {
			name := validName(property.Key())
			properties[name] = append(properties[name], documents(property.Value())...)
		}
		for _, name := range texts(rule.Lookup("required")) {
			required[validName(name)] = true
		}
	}
	for name := range required {
		if _, listed := properties[name]; !listed {
			properties[name] = nil
		}
	}
	for name, rules := range properties {
		child := declare(rules)
		child.required = child.required && required[name]
		s.add(name, child)
	}
	s.declared = len(s.fields)
}

// allowedKinds returns the kinds that every rule allows, or none if no rule says.
// Where no type is named, an enum stands in, and then the keywords of an object or an array.
func allowedKinds(rules []bson.Raw) kinds {
	var named, listed, implied kinds
	for _, rule := range rules {
		var ofNames, ofEnum kinds
		for _, name := range append(texts(rule.Lookup("bsonType")), texts(rule.Lookup("type"))...) {
			ofNames |= kindsByTypeName[name]
		}
		for _, option := range list(rule.Lookup("enum")) {
			var s shape
			new(walk).value(&s, option.Type, option.Value)
			ofEnum |= s.kinds
		}
		named, listed = narrowed(named, ofNames), narrowed(listed, ofEnum)
		if !rule.Lookup("properties").IsZero() {
			implied |= kindObject
		}
		if !rule.Lookup("items").IsZero() {
			implied |= kindArray
		}
	}
	return cmp.Or(named, listed, implied)
}

// narrowed intersects two sets of kinds, of which an empty one says nothing.
func narrowed(a, b kinds) kinds {
	return cmp.Or(a&b, a, b)
}

// conjuncts returns the clauses and, at any depth, those that they list under key.
func conjuncts(clauses []bson.Raw, key string) []bson.Raw {
	var all []bson.Raw
	for _, clause := range clauses {
		all = append(append(all, clause), conjuncts(documents(clause.Lookup(key)), key)...)
	}
	return all
}

// list returns the elements of an array, or else the one value.
func list(v bson.RawValue) []bson.RawValue {
	array, ok := v.ArrayOK()
	if !ok {
		return []bson.RawValue{v}
	}
	values, _ := array.Values()
	return values
}

func documents(v bson.RawValue) []bson.Raw { return listOf(v, bson.RawValue.DocumentOK) }

func texts(v bson.RawValue) []string { return listOf(v, bson.RawValue.StringValueOK) }

func listOf[T any](v bson.RawValue, as func(bson.RawValue) (T, bool)) []T {
	var found []T
	for _, element := range list(v) {
		if typed, ok := as(element); ok {
			found = append(found, typed)
		}
	}
	return found
}
