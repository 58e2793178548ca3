package render_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/render"
	"github.com/mongocdc/mongocdc/schema"
)

// Otherwise one tenant's change would stand in for another's that must be sent again.
func TestTheSameIDInAnotherDatabaseIsAnotherDocument(t *testing.T) {
	key, err := bson.Marshal(bson.M{"_id": 1})
	require.NoError(t, err)
	var content cdc.Content
	for _, database := range []string{"tenant_a", "tenant_b", "tenant_a"} {
		coll := &cdc.Collection{Namespace: cdc.Namespace{Database: database, Collection: "orders"}}
		content.Changes = append(content.Changes, cdc.Change{Operation: cdc.Replace, Collection: coll, Key: key, Document: key})
	}
	messages, _, err := render.NewEncoder(render.Options{Mode: cdc.UpdateLookup, JSON: extjson.Canonical}, schema.NewSet()).Encode(content, 1<<20)
	require.NoError(t, err)
	require.NotEqual(t, messages[0].Document, messages[1].Document)
	require.Equal(t, messages[0].Document, messages[2].Document)
}
