package schema

const (
	// maxKeys is the most undeclared fields of a sub-document that is not a map.
	maxKeys = 128
	// maxTopKeys is the same for a whole document, which is more often wide by design.
	maxTopKeys = 1000
	// maxNameBytes is the longest field name. A longer one is taken for data.
	maxNameBytes = 255
	// maxDepth is the deepest level that is described. Top-level fields are level 1.
	maxDepth = 32
	// maxShapes is the most fields, map values and array elements in one schema.
	maxShapes = 2000
	// fewKeys is the size up to which an object is not taken for a map to meet maxShapes.
	fewKeys = 16
)

// bound widens a collection's root shape until it is within every limit.
func (s *shape) bound() {
	// Data-keyed objects within one another can each stay below maxKeys. The
	// widest is the likeliest to be one; failing that, depth is given up.
	shapes := s.limit(maxTopKeys, maxDepth)
	for shapes > maxShapes {
		widest := s.widestBelow()
		if len(widest.fields) <= fewKeys {
			break
		}
		widest.toMap()
		shapes = s.limit(maxTopKeys, maxDepth)
	}
	for depth := maxDepth - 1; shapes > maxShapes; depth-- {
		shapes = s.limit(maxTopKeys, depth)
	}
}

// limit applies the limits on keys and depth, and returns how many shapes are left below s.
func (s *shape) limit(keys, depth int) (shapes int) {
	if s.keyedByData(keys) || depth == 0 && len(s.fields) > 0 {
		s.toMap()
	}
	for child := range s.children() {
		if depth == 0 {
			*child = shape{kinds: kindAny}
		} else {
			shapes += 1 + child.limit(maxKeys, depth-1)
		}
	}
	return shapes
}

func (s *shape) keyedByData(keys int) bool {
	for name := range s.fields {
		if len(name) > maxNameBytes {
			return true
		}
	}
	return len(s.fields) > min(keys+s.declared, maxShapes)
}

// widestBelow returns the shape below s with the most fields: of equals, the first by name.
func (s *shape) widestBelow() (widest *shape) {
	children := []*shape{s.values, s.elements}
	for _, f := range s.sortedFields() {
		children = append(children, &f.shape)
	}
	for _, child := range children {
		if child == nil {
			continue
		}
		for _, candidate := range [...]*shape{child, child.widestBelow()} {
			if candidate != nil && (widest == nil || len(candidate.fields) > len(widest.fields)) {
				widest = candidate
			}
		}
	}
	return widest
}
