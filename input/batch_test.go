package input

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
)

func TestABatchCarriesTheLatestSchemaOfEachCollection(t *testing.T) {
	message := func(collection string, schema *cdc.Schema) *cdc.Message {
		return &cdc.Message{Kind: &cdc.Kind{Namespace: cdc.Namespace{Collection: collection}, Schema: schema}}
	}
	narrow, wide := &cdc.Schema{Value: "narrow", Lineage: 1}, &cdc.Schema{Value: "wide", Lineage: 1, Version: 1}
	batch, _ := new(loop).dispatch(t.Context(), engine.Send{Messages: []*cdc.Message{
		message("a", nil), message("a", narrow), message("b", &cdc.Schema{Value: "other", Lineage: 2}), message("a", wide),
		message("a", narrow), // sent again
		message("a", &cdc.Schema{Value: "after a drop", Lineage: 3}), message("c", nil),
	}})
	var got []any
	for _, m := range batch {
		value, _ := m.MetaGetMut("schema")
		got = append(got, value)
	}
	require.Equal(t, []any{"wide", "wide", "other", "wide", "wide", "after a drop", ""}, got)
}
