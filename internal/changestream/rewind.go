package changestream

import (
	"context"
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

// ResumableAt returns the position just before the changes of a time, or a
// *cdc.LostError if the oplog does not reach it.
func ResumableAt(ctx context.Context, src *mongodb.Source, at time.Time, pageBytes int) (cdc.Position, error) {
	position, err := positionAt(ctx, src, at)
	if err != nil {
		return cdc.NoPosition, err
	}
	s, err := Open(ctx, src, position, History{}, time.Time{}, pageBytes)
	if err != nil {
		return cdc.NoPosition, err
	}
	s.Close(ctx)
	return position, nil
}
