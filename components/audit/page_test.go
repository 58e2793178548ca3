package audit

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

// history holds the records of one document, oldest first. Each user is the change's number.
type history []record

func (h *history) add(t require.TestingT, operation, rest string) {
	r, err := testRecorder.record(change(t, len(*h), operation, rest), nil)
	require.NoError(t, err)
	r.User = fmt.Sprint(len(*h))
	*h = append(*h, r)
}

func (h *history) write(t require.TestingT, operation, document string) {
	h.add(t, operation, `"fullDocument": `+document+`,`)
}

func (h *history) update(t require.TestingT, description string) {
	h.add(t, opUpdate, `"updateDescription": {`+description+`},`)
}

func (h history) page(field []string, limit, maxRecords int, cursor string) *page {
	p := &page{field: field, limit: limit, maxRecords: maxRecords}
	for _, r := range slices.Backward(h) {
		if (cursor == "" || r.Trail.Order < cursor) && !p.add(&r, 1) {
			return p
		}
	}
	p.finish()
	return p
}

// trail joins all pages, oldest entry first, as "change=value" with a ~ after a partial value.
func (h history) trail(t require.TestingT, path string, limit, maxRecords int) string {
	field, err := parsePath(path)
	require.NoError(t, err)
	var entries []string
	for cursor := ""; ; {
		p := h.page(field, limit, maxRecords, cursor)
		require.LessOrEqual(t, len(p.entries), limit)
		require.LessOrEqual(t, p.records, maxRecords)
		for _, e := range p.entries {
			value, _ := extjson.AppendValue([]byte(e.user+"="), e.value, extjson.Relaxed)
			if e.partial {
				value = append(value, '~')
			}
			entries = append(entries, string(value))
		}
		if p.next == "" {
			slices.Reverse(entries)
			return strings.Join(entries, " ")
		}
		require.Regexp(t, cursorText, p.next)
		require.True(t, cursor == "" || p.next < cursor, "paging must advance")
		cursor = p.next
	}
}

func TestATrailListsWhatAlteredTheField(t *testing.T) {
	var h history
	h.write(t, opInsert, `{"a": {"x": 1, "y": 1}, "list": [1, 2, 3], "a.x": 1}`)
	h.update(t, `"updatedFields": {"a.x": 2}`)
	h.update(t, `"updatedFields": {"a": {"x": 2, "y": 2}, "ab": 1}`)
	h.update(t, `"updatedFields": {"a.x": 9}, "disambiguatedPaths": {"a.x": ["a.x"]}`)
	h.update(t, `"updatedFields": {"list.0": 7}, "truncatedArrays": [{"field": "list", "newSize": 2}]`)
	h.write(t, opReplace, `{"a": {"y": 2, "x": 2}, "list": [7, 2.0]}`)
	h.update(t, `"removedFields": ["a.y"], "updatedFields": {"list.3": 4}`)
	h.add(t, opDelete, "")
	h.write(t, opInsert, `{"ab": 1}`)

	for path, want := range map[string]string{
		"a.x":     `0=1 1=2 7=`,
		"a.y":     `0=1 2=2 6=`,
		"a":       `0={"x":1,"y":1} 1={"x":2,"y":1} 2={"x":2,"y":2} 6={"x":2} 7=`,
		`["a.x"]`: `0=1 3=9 5=`,
		"ab":      `2=1 5= 8=1`,
		"list":    `0=[1,2,3] 4=[7,2] 5=[7,2.0] 6=[7,2.0,null,4] 7=`,
		"list.1":  `0=2 5=2.0 7=`,
		"list.2":  `0=3 4=`,
		"never":   ``,
	} {
		require.Equal(t, want, h.trail(t, path, 100, 100), path)
	}
}

func TestATrailWithoutItsStartSaysWhatIsPartial(t *testing.T) {
	var h history
	h.update(t, `"updatedFields": {"a.x": 1}`)
	h.update(t, `"updatedFields": {"a.list.2": 1}`)
	h.write(t, opRead, `{"a": {"x": 1, "y": 1}}`)
	h.write(t, opRead, `{"a": {"x": 1, "y": 1}}`)
	h.write(t, opReplace, `null`)
	h.add(t, opDelete, "")

	require.Equal(t, `0={"x":1}~ 1={"x":1,"list":{"2":1}}~ 2={"x":1,"y":1} 4=~ 5=`, h.trail(t, "a", 100, 100))
	require.Equal(t, `0=1 4=~ 5=`, h.trail(t, "a.x", 100, 100))
}

func TestAReadThatIsAheadHidesNoUpdate(t *testing.T) {
	var h history
	h.write(t, opRead, `{"a": {"x": 2}}`)
	h.update(t, `"updatedFields": {"a.x": 2}`)
	require.Equal(t, `0=2 1=2`, h.trail(t, "a.x", 100, 100))
	require.Equal(t, `0={"x":2} 1={"x":2}`, h.trail(t, "a", 100, 100))
}

func TestPagesJoinToTheWholeTrail(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		var h history
		h.write(t, opInsert, `{"a": {}}`)
		for range rapid.IntRange(0, 12).Draw(t, "changes") {
			n := rapid.IntRange(0, 1).Draw(t, "value")
			switch rapid.IntRange(0, 2).Draw(t, "kind") {
			case 0:
				h.write(t, opReplace, fmt.Sprintf(`{"a": {"x": %d}}`, n))
			case 1:
				h.update(t, fmt.Sprintf(`"updatedFields": {"a.x": %d}`, n))
			default:
				h.update(t, `"updatedFields": {"b": 1}`)
			}
		}
		path, limit := rapid.SampledFrom([]string{"a", "a.x"}).Draw(t, "path"), rapid.IntRange(1, 4).Draw(t, "limit")
		whole := h.trail(t, path, 100, 100)
		require.Equal(t, whole, h.trail(t, path, limit, 100))

		// With too little work allowed a page may list more, and never less.
		starved := strings.Fields(h.trail(t, path, limit, rapid.IntRange(2, 5).Draw(t, "maxRecords")))
		for entry := range strings.FieldsSeq(whole) {
			number, _, _ := strings.Cut(entry, "=")
			require.True(t, slices.ContainsFunc(starved, func(e string) bool {
				return e == entry || strings.HasPrefix(e, number+"=") && strings.HasSuffix(e, "~")
			}), "%s is not in %s", entry, starved)
		}
	})
}

func TestLargeValuesEndAPageEarly(t *testing.T) {
	var h history
	h.write(t, opInsert, `{"a": {}}`)
	h[0].Content.FullDocument = marshal(t, map[string]map[string][]byte{"a": {"blob": make([]byte, 6<<20)}})
	for n := range 4 {
		h.update(t, fmt.Sprintf(`"updatedFields": {"a.n": %d}`, n))
	}
	p := h.page([]string{"a"}, 100, 100, "")
	require.Len(t, p.entries, 2)
	require.Equal(t, h[3].Trail.Order, p.next)
}
