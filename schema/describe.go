package schema

import common "github.com/redpanda-data/benthos/v4/public/schema"

// describeCollection is describe for a root shape. Every document has an _id,
// which is optional only once it has been null.
func (s *shape) describeCollection(name string) common.Common {
	described := s.describe(name)
	for i := range described.Children {
		if child := &described.Children[i]; child.Name == "_id" {
			child.Optional = s.fields["_id"].kinds&kindNull != 0
		}
	}
	return described
}

// describe returns s as a common schema.
func (s *shape) describe(name string) common.Common {
	described := common.Common{Type: common.Null}
	switch alternatives := s.alternatives(); len(alternatives) {
	case 0:
	case 1:
		described = alternatives[0]
	default:
		described = common.Common{Type: common.Union, Children: alternatives}
	}
	described.Name, described.Optional = name, !s.required
	return described
}

// alternatives returns the fewest types that hold every value of s but null.
func (s *shape) alternatives() []common.Common {
	var found []common.Common
	add := func(present bool, t common.CommonType, children ...common.Common) {
		if present {
			found = append(found, common.Common{Type: t, Children: children})
		}
	}
	has := func(k kinds) bool { return s.kinds&k != 0 }

	add(has(kindBoolean), common.Boolean)
	add(has(kindInt32) && !has(kindInt64|kindBigInt64|kindDouble), common.Int32)
	add(has(kindBigInt64) || has(kindInt64) && !has(kindDouble), common.Int64)
	add(has(kindDouble), common.Float64)
	add(has(kindString), common.String)
	add(has(kindBytes), common.ByteArray)
	add(has(kindDate), common.Timestamp)
	add(has(kindObject), common.Object, s.describeFields()...)
	add(has(kindMap), common.Map, describeContents(s.values)...)
	add(has(kindArray), common.Array, describeContents(s.elements)...)
	return found
}

func (s *shape) describeFields() []common.Common {
	var described []common.Common
	for _, f := range s.sortedFields() {
		// A field that a validator names but gives no type waits for its first value.
		if f.kinds != 0 {
			described = append(described, f.describe(f.name))
		}
	}
	return described
}

func describeContents(s *shape) []common.Common {
	if s == nil || s.kinds == kindAny {
		return nil
	}
	return []common.Common{s.describe("")}
}
