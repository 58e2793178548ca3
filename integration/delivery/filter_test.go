package delivery_test

import (
	"context"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestACollectionThatAppearsBesideTheCapturedOnesStaysOut(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 0}`)
	p := pipeline(db, `{checkpoint_interval: 0s}`)
	p.Mark()
	db.Transact(func(ctx context.Context) error {
		for _, write := range []bson.E{{Key: "c", Value: 1}, {Key: "other", Value: "private"}, {Key: "c", Value: 2}} {
			if _, err := db.Collection(write.Key).InsertOne(ctx, bson.D{{Key: "_id", Value: write.Value}}); err != nil {
				return err
			}
		}
		return nil
	})
	db.Run(`{"drop": "other"}`)

	p.Start()
	p.Sink.WaitCount(2)
	db.Insert("c", `{"_id": 3}`)
	db.Insert("other", `{"_id": "private"}`)
	require.Equal(t, []string{key(1), key(2), key(3)}, p.WaitCaughtUp().Meta("document_key"))
	stored, _ := p.Checkpoint()
	require.NotContains(t, strings.ToLower(stored), hex.EncodeToString([]byte("private")))
}
