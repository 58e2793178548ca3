package localserver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// RollOplog writes filler until no member's oplog holds anything from before
// the call. It needs Options.TinyOplog and every member up, and takes a few
// seconds. The filler is no-op entries, which no change stream shows.
func (d *Deployment) RollOplog(ctx context.Context) error {
	if !d.options.TinyOplog {
		return errors.New("rolling the oplog needs Options.TinyOplog")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	sets := [][]*Member{d.Members}
	if d.Router != nil {
		sets = slices.Collect(slices.Chunk(d.Members, 1))
	}
	for _, members := range sets {
		if err := rollOplog(ctx, members); err != nil {
			return err
		}
	}
	return nil
}

func rollOplog(ctx context.Context, members []*Member) error {
	var first bson.Timestamp // of the first filler
	return retry(ctx, "rolling the oplog", func() error {
		written, err := writeFiller(ctx, members)
		if err != nil {
			return err
		}
		if first.IsZero() {
			first = written
		}
		for _, m := range members {
			var oldest struct {
				Time bson.Timestamp `bson:"ts"`
			}
			opts := options.FindOne().SetProjection(bson.M{"ts": 1})
			if err := m.Client.Database("local").Collection("oplog.rs").FindOne(ctx, bson.D{}, opts).Decode(&oldest); err != nil {
				return err
			}
			if !oldest.Time.After(first) {
				return fmt.Errorf("the oplog of %s still starts at %v", m.Address(), oldest.Time)
			}
		}
		return nil
	})
}

// writeFiller waits for every member, so that none falls off the oplog.
func writeFiller(ctx context.Context, members []*Member) (bson.Timestamp, error) {
	primary, err := awaitPrimary(ctx, members)
	if err != nil {
		return bson.Timestamp{}, err
	}
	var reply struct {
		Time bson.Timestamp `bson:"operationTime"`
	}
	err = admin(ctx, primary.Client, "appendOplogNote", 1,
		bson.E{Key: "data", Value: bson.M{"filler": make([]byte, 512<<10)}},
		bson.E{Key: "writeConcern", Value: bson.M{"w": len(members)}}).Decode(&reply)
	return reply.Time, err
}
