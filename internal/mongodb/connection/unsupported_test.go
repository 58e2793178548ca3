package connection

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

func TestRequireAPIVersionIsNamed(t *testing.T) {
	t.Parallel()
	db, err := localserver.Start(t.Context(), localserver.Options{})
	require.NoError(t, err)
	defer func() { assert.NoError(t, db.Close()) }()
	require.NoError(t, db.Client.Database("admin").RunCommand(t.Context(),
		bson.D{{Key: "setParameter", Value: 1}, {Key: "requireApiVersion", Value: true}}).Err())

	require.ErrorContains(t, open(t, db.URL()), "has requireApiVersion on, which is not supported")
}

// Parse uses no network, so none of these hosts is looked up.
func TestOtherServicesAreNamed(t *testing.T) {
	cause := errors.New("the cause")
	for url, want := range map[string]string{
		"mongodb://shop.cluster-x.us-east-1.docdb.amazonaws.com:27017": "Amazon DocumentDB is not supported",
		"mongodb://shop.mongo.cosmos.azure.com:10255":                  "Azure Cosmos DB is not supported",
		"mongodb+srv://shop.mongocluster.cosmos.azure.com":             "Azure Cosmos DB is not supported",
	} {
		err := mustParse(t, url).ExplainUnsupported(cause)
		require.ErrorContains(t, err, want)
		require.ErrorIs(t, err, cause)
	}
	require.Equal(t, cause, mustParse(t, "mongodb://localhost").ExplainUnsupported(cause))
}
