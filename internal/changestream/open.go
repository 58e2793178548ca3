package changestream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

const (
	codeTokenNotFound = 280
	codeHistoryLost   = 286
)

// unusableToken reports whether the filter now hides the token's own event or no
// longer splits it, or the token was stored without the type bits that it needs.
// The server has a code for each kind of value that it then cannot read.
func unusableToken(err error) bool {
	var refusal mongo.ServerError
	return errors.As(err, &refusal) && (refusal.HasErrorCode(codeTokenNotFound) || refusal.HasErrorMessage("KeyString format error"))
}

// positionAt returns the position just before the changes of a given time, or
// the current one if at is zero. It does not check that the oplog reaches it.
func positionAt(ctx context.Context, src *mongodb.Source, at time.Time) (cdc.Position, error) {
	opts := options.ChangeStream().SetBatchSize(0)
	if !at.IsZero() {
		opts.SetStartAtOperationTime(&bson.Timestamp{T: uint32(at.Unix())}) //nolint:gosec // The configuration keeps it between 1970 and now.
	}
	cursor, err := watch(ctx, src, opts)
	if err != nil {
		return "", describe(src, "", err)
	}
	defer mongodb.Release(ctx, cursor.Close)
	position := positionOf(cursor)
	if position.Timestamp().IsZero() {
		return "", errors.New("the server opened a change stream without a resume token of MongoDB's, so it is not supported: use MongoDB 4.4 or later, not Amazon DocumentDB or Azure Cosmos DB")
	}
	return position, nil
}

// checkSpanned refuses a position that this deployment cannot have given, and that
// the server would accept.
func checkSpanned(ctx context.Context, src *mongodb.Source, position cdc.Position) error {
	now, err := src.Now(ctx)
	if err != nil {
		return err
	}
	// It would report nothing until its clock got there.
	if clock := cdc.WallTime(now); position.Time().After(clock.Add(time.Minute)) {
		return fmt.Errorf("the position of %s is ahead of the server's cluster time %s, so the checkpoint belongs to another deployment: correct url, or start over with mongocdc checkpoint reset",
			position.Time().Format(time.RFC3339), clock.Format(time.RFC3339))
	}
	// It takes any earlier position while its oplog has never rolled, as after a
	// restore into a new replica set. A start_at has whole seconds.
	if position.Timestamp().T < src.InitiatedAt(ctx).T {
		return &cdc.LostError{Position: position, OtherHistory: "the replica set was formed later"}
	}
	return nil
}

func positionOf(cursor *mongo.ChangeStream) cdc.Position {
	return cdc.PositionOf(cursor.ResumeToken())
}

func describe(src *mongodb.Source, at cdc.Position, err error) error {
	if mongodb.HasCode(err, codeHistoryLost) {
		return &cdc.LostError{Position: at}
	}
	return src.Explain(fmt.Errorf("cannot read the change stream of %s: %w", src.Watched(), err))
}
