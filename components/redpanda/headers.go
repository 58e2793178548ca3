package redpanda

import (
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
)

// headerMaker makes the headers of one batch. Its messages mostly have the same
// metadata names, so the filter's regular expressions see each name only once.
type headerMaker struct {
	filter *service.MetadataFilter
	chosen map[string]bool
	// The last message's headers, and the bytes of their values, size the next one's.
	count, size int
}

func newHeaderMaker(filter *service.MetadataFilter) *headerMaker {
	return &headerMaker{filter: filter, chosen: map[string]bool{}}
}

// of returns a message's headers, sorted by name.
func (m *headerMaker) of(msg *service.Message) []kgo.RecordHeader {
	if m.filter.IsEmpty() {
		return nil
	}
	headers, values := make([]kgo.RecordHeader, 0, m.count), make([]byte, 0, m.size)
	// MetaWalk would serialise every value, a whole schema among them.
	_ = msg.MetaWalkMut(func(name string, value any) error {
		if m.chooses(name) {
			start := len(values)
			values = append(values, bloblang.ValueToString(value)...)
			headers = append(headers, kgo.RecordHeader{Key: name, Value: slices.Clip(values[start:])})
		}
		return nil
	})
	m.count, m.size = len(headers), len(values)
	slices.SortFunc(headers, func(a, b kgo.RecordHeader) int { return strings.Compare(a.Key, b.Key) })
	return headers
}

func (m *headerMaker) chooses(name string) bool {
	chosen, known := m.chosen[name]
	if !known {
		chosen = m.filter.Match(name)
		m.chosen[name] = chosen
	}
	return chosen
}
