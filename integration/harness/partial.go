package harness

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// operation is one step of a partial_update body.
type operation struct {
	Path  []string
	Type  string
	Value bson.RawValue
}

// applyOperations returns doc after the update. An operation whose path leads
// nowhere is ignored, since doc may be newer than the update.
func applyOperations(doc, update bson.Raw) (bson.Raw, error) {
	var body struct{ Operations []operation }
	if err := bson.Unmarshal(update, &body); err != nil {
		return nil, err
	}
	for _, op := range body.Operations {
		if !slices.Contains([]string{"set", "unset", "truncatedArray"}, op.Type) || len(op.Path) == 0 {
			return nil, fmt.Errorf("malformed operation %v", op)
		}
		var err error
		if doc, err = rewrite(doc, func(root any) any { return op.apply(root, op.Path) }); err != nil {
			return nil, err
		}
	}
	return doc, nil
}

// apply returns node after the operation, which acts at path below it.
func (op operation) apply(node any, path []string) any {
	if len(path) == 0 {
		if op.Type == "set" {
			return op.Value
		}
		if array, ok := node.(bson.A); ok && op.Type == "truncatedArray" {
			return array[:min(len(array), int(op.Value.AsInt64()))]
		}
		return node
	}
	sets := len(path) == 1 && op.Type == "set"
	switch parent := node.(type) {
	case bson.D:
		i := slices.IndexFunc(parent, func(e bson.E) bool { return e.Key == path[0] })
		switch {
		case i < 0 && sets:
			return append(parent, bson.E{Key: path[0], Value: op.Value})
		case i >= 0 && len(path) == 1 && op.Type == "unset":
			return slices.Delete(parent, i, i+1)
		case i >= 0:
			parent[i].Value = op.apply(parent[i].Value, path[1:])
		}
	case bson.A:
		i, err := strconv.Atoi(path[0])
		if err != nil || i < 0 {
			return parent
		}
		for sets && len(parent) <= i {
			parent = append(parent, nil)
		}
		if i < len(parent) {
			parent[i] = op.apply(parent[i], path[1:])
		}
		return parent
	}
	return node
}

// sortFields returns doc with the fields of every level in order of name.
func sortFields(doc bson.Raw) (bson.Raw, error) {
	var visit func(node any) any
	visit = func(node any) any {
		switch parent := node.(type) {
		case bson.D:
			slices.SortStableFunc(parent, func(a, b bson.E) int { return strings.Compare(a.Key, b.Key) })
			for _, e := range parent {
				visit(e.Value)
			}
		case bson.A:
			for _, element := range parent {
				visit(element)
			}
		}
		return node
	}
	return rewrite(doc, visit)
}

func rewrite(doc bson.Raw, change func(root any) any) (bson.Raw, error) {
	var root bson.D
	if err := bson.Unmarshal(doc, &root); err != nil {
		return nil, err
	}
	return bson.Marshal(change(root))
}
