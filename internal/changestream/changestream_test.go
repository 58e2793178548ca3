package changestream

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

func marshal(t *testing.T, doc bson.D) bson.Raw {
	t.Helper()
	raw, err := bson.Marshal(doc)
	require.NoError(t, err)
	return raw
}

// A change is written as its operation, _id, zone and transaction (0 for none).
// A delete that gets no lookup, because its insert follows it, is marked "paired".
func TestOrderMoves(t *testing.T) {
	coll := &cdc.Collection{ShardKey: []string{"zone"}}
	for name, c := range map[string]struct{ events, want string }{
		"the delete first":      {"delete x a 1, insert x b 1", "delete x a 1 paired, insert x b 1"},
		"the insert first":      {"insert x b 1, update y a 0, delete x a 1", "delete x a 1 paired, insert x b 1, update y a 0"},
		"two moves":             {"insert x b 1, insert y b 1, delete x a 1, delete y a 1", "delete x a 1 paired, insert x b 1, delete y a 1 paired, insert y b 1"},
		"one key":               {events: "insert x a 1, delete x a 1"},
		"two transactions":      {events: "insert x b 1, delete x a 2"},
		"no transaction":        {events: "insert x b 0, delete x a 0"},
		"a move between":        {events: "insert x a 1, update x a 1, delete x b 1"},
		"a later write between": {events: "insert x b 1, update x b 0, delete x a 1"},
	} {
		t.Run(name, func(t *testing.T) {
			var changes []change
			for i, event := range strings.Split(c.events, ", ") {
				var id, zone string
				one := change{Change: cdc.Change{Collection: coll, Event: bson.Raw(event), Time: bson.Timestamp{T: uint32(i)}}}
				_, err := fmt.Sscan(event, &one.Operation, &id, &zone, &one.Transaction)
				require.NoError(t, err)
				one.Key = marshal(t, bson.D{{Key: "zone", Value: zone}, {Key: "_id", Value: id}})
				if one.Transaction != 0 {
					one.Session = []byte{1}
				}
				changes = append(changes, one)
			}
			orderMoves(changes)

			var got []string
			for _, one := range changes {
				if got = append(got, string(one.Event)); one.paired {
					got[len(got)-1] += " paired"
				}
			}
			require.Equal(t, cmp.Or(c.want, c.events), strings.Join(got, ", "))
		})
	}
}

func TestAnInternalTransactionHasASessionOfItsOwn(t *testing.T) {
	client := bson.E{Key: "id", Value: bson.Binary{Data: []byte{1}}}
	require.Equal(t, []byte{1}, sessionOf(marshal(t, bson.D{client})))
	require.Equal(t, []byte{2}, sessionOf(marshal(t, bson.D{client, {Key: "txnUUID", Value: bson.Binary{Data: []byte{2}}}})))
}

func TestOnlyAPageOfOldChangesEndsLongAgo(t *testing.T) {
	p := page{readAt: time.Unix(100, 0)}
	require.False(t, p.endsLongAgo())
	p.events = append(p.events, change{Change: cdc.Change{Time: bson.Timestamp{T: 40}}})
	require.True(t, p.endsLongAgo())
	p.events = append(p.events, change{Change: cdc.Change{Time: bson.Timestamp{T: 99}}})
	require.False(t, p.endsLongAgo())
}

func TestAChangeCarriesItsCollectionsUUID(t *testing.T) {
	const uuid = "2626E6292F7A4E11A25D5F1F7D51FDF8"
	raw, err := hex.DecodeString(uuid)
	require.NoError(t, err)
	token := func(data string) bson.E {
		return bson.E{Key: "_id", Value: bson.M{"_data": "826B37492100000012" + data}}
	}
	want := string(mongodb.AppendUUID(nil, raw))
	for name, c := range map[string]struct {
		event bson.D
		want  string
	}{
		"named by the event":    {bson.D{token("2B04"), {Key: "collectionUUID", Value: bson.Binary{Subtype: 4, Data: raw}}}, want},
		"in the token":          {bson.D{token("2B022C0100296E5A1004" + uuid + "461E5F6964002B020004")}, want},
		"late in a transaction": {bson.D{token("2B022C01002C6E5A6E5A1004" + uuid + "04")}, want},
		"of a dropped database": {bson.D{token("2B022C0100296E04")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			event := marshal(t, c.event)
			previous := parse(event, &change{})
			require.Equal(t, c.want, string(previous.UUID))
			require.Zero(t, testing.AllocsPerRun(10, func() { parse(event, &previous) }))
		})
	}
}
