package keyset

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// oneCollection is a source with the collection orders. Its reads end with err.
type oneCollection struct {
	shardKey  []string
	documents []namedKey
	err       error
}

func (*oneCollection) Now(context.Context) (cdc.Time, error) { return cdc.Time{T: 1}, nil }

func (s *oneCollection) List(ctx context.Context) ([]*cdc.Collection, error) {
	coll, err := s.Refresh(ctx, orders)
	return []*cdc.Collection{coll}, err
}

func (s *oneCollection) Refresh(_ context.Context, ns cdc.Namespace) (*cdc.Collection, error) {
	return &cdc.Collection{Namespace: ns, UUID: "uuid", ShardKey: s.shardKey}, nil
}

func (s *oneCollection) EachKey(_ context.Context, _ *cdc.Collection, take func(cdc.Document) error) error {
	for _, doc := range s.documents {
		if err := take(cdc.Document(doc.BSON)); err != nil {
			return err
		}
	}
	return s.err
}

func (s *oneCollection) WithIDs(ctx context.Context, coll *cdc.Collection, keys []cdc.Document, _ cdc.Time, _ bool, take func(cdc.Document) error) error {
	asked := map[string]bool{}
	for _, key := range keys {
		asked[cdc.ComparableID(key)] = true
	}
	return s.EachKey(ctx, coll, func(doc cdc.Document) error {
		if !asked[cdc.ComparableID(doc)] {
			return nil
		}
		return take(doc)
	})
}

type outcome struct {
	deleted, resent []namedKey
	damaged         bool
	// resumeAt is the piece that each step leaves in the checkpoint.
	resumeAt []int64
}

func (f *fixture) sweep(src Source, pageBytes int) (o outcome) {
	s := f.newSweep(src, 0, f.end().Piece, []cdc.Namespace{orders}, pageBytes)
	for piece := int64(0); piece <= f.end().Piece; {
		step, err := s.next(f.t.Context(), cdc.Time{})
		require.NoError(f.t, err)
		for _, missing := range step.Missing {
			for _, key := range missing.Keys {
				o.deleted = append(o.deleted, namedKey{missing.Collection.Namespace, string(key)})
			}
			for _, doc := range missing.Documents {
				o.resent = append(o.resent, namedKey{missing.Collection.Namespace, string(doc)})
			}
		}
		piece, o.damaged, o.resumeAt = step.Piece, o.damaged || step.Damaged, append(o.resumeAt, step.Piece)
	}
	return o
}

func TestASweepNamesEachMissingKeyOfItsCollectionsOnce(t *testing.T) {
	f := newFixture(t)
	f.store(slices.Concat(numbered(0, 100), numbered(0, 20), []namedKey{keyOf(users, "_id", 1000)})...)
	got := f.sweep(&oneCollection{documents: numbered(10, 200)}, 1<<20)
	assert.Equal(t, numbered(0, 10), got.deleted)
	assert.Empty(t, got.resent)
	assert.False(t, got.damaged)
}

func TestANaNWithOtherBitsIsTheSameKey(t *testing.T) {
	f := newFixture(t)
	f.store(keyOf(orders, "_id", math.Float64frombits(0x7ff8000000000000)))
	got := f.sweep(&oneCollection{documents: []namedKey{keyOf(orders, "_id", math.Float64frombits(0x7ff8000000000001))}}, 1<<20)
	assert.Empty(t, got.deleted)
	assert.Empty(t, got.resent)
}

func TestASweepGoesOnPastADamagedPiece(t *testing.T) {
	f := newFixture(t)
	f.store(numbered(0, 100)...)
	delete(f.entries, "k_keys1")
	got := f.sweep(&oneCollection{documents: numbered(1, 99)}, 1<<20)
	assert.Equal(t, append(numbered(0, 1), numbered(99, 100)...), got.deleted)
	assert.True(t, got.damaged)
}

func TestAReadThatFailsHalfwayDeletesNothing(t *testing.T) {
	f := newFixture(t)
	f.store(numbered(0, 10)...)
	src := &oneCollection{documents: numbered(0, 5), err: errors.New("cut off")}
	step, err := f.newSweep(src, 0, 0, []cdc.Namespace{orders}, 1<<20).next(t.Context(), cdc.Time{})
	require.ErrorIs(t, err, src.err)
	assert.Empty(t, step.Missing)
}

func TestDocumentsUnderANewKeyAreSentAgainInSmallSteps(t *testing.T) {
	f := newFixture(t)
	f.store(numbered(0, 8)...)
	src := &oneCollection{shardKey: []string{"zone"}}
	for i := range 8 {
		src.documents = append(src.documents, keyOf(orders, "_id", i, "zone", 1, "note", strings.Repeat("x", 100)))
	}
	got := f.sweep(src, 300)
	assert.Equal(t, numbered(0, 8), got.deleted)
	assert.Equal(t, src.documents, got.resent)
	assert.GreaterOrEqual(t, len(got.resumeAt), 4)
	assert.Zero(t, slices.Max(got.resumeAt[:len(got.resumeAt)-1]), "a piece is passed only once all of it is done")
}

func TestAListingStopsAtItsLimit(t *testing.T) {
	f, src := newFixture(t), &oneCollection{documents: numbered(0, 100)}
	f.store(numbered(500, 505)...)
	listed, err := f.list(t.Context(), src, 1<<20)
	require.NoError(t, err)
	assert.Equal(t, src.documents, f.keysFrom(listed.From.Piece))
	assert.False(t, listed.Log.Full)
	listed, err = f.list(t.Context(), src, listed.Log.End.Bytes+1)
	require.NoError(t, err)
	assert.True(t, listed.Log.Full)
}
