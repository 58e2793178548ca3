package localserver

import (
	"context"
	"errors"
	"os"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Backup copies the files of a running mongod into an empty folder, as a snapshot
// of its disk would.
func (m *Member) Backup(ctx context.Context, folder string) error {
	if err := admin(ctx, m.Client, "fsync", 1, bson.E{Key: "lock", Value: true}).Err(); err != nil {
		return err
	}
	return errors.Join(os.CopyFS(folder, os.DirFS(m.dir)), admin(ctx, m.Client, "fsyncUnlock", 1).Err())
}

// Restore kills the only member of a replica set, starts it on the files of a Backup,
// and waits until it takes writes. It uses the folder up.
func (m *Member) Restore(ctx context.Context, folder string) error {
	m.Kill()
	// As after any real restore, the new history has no cluster time of the old one.
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	if err := errors.Join(os.RemoveAll(m.dir), os.Rename(folder, m.dir)); err != nil {
		return err
	}
	if err := m.Start(ctx); err != nil {
		return err
	}
	_, err := awaitPrimary(ctx, []*Member{m})
	return err
}
