// Package knownkeys finds the documents that were deleted during a gap, by
// checking the keys that a destination holds against the source. A wrong delete
// destroys a user's data, so the whole listing is read and vetted before the
// first key is checked. It waits on disk, so memory does not grow with it.
package knownkeys

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

// Listing is the vetted keys of a destination. It is not safe for concurrent use.
type Listing struct {
	src         *mongodb.Source
	log         *service.Logger
	collections map[cdc.Namespace]*listed
	// SeenAt is a cluster time by which the listing had ended, or the last Check.
	SeenAt cdc.Time
	// Absent says that a listed collection does not exist.
	Absent bool

	// spool holds a BSON document {"database.collection": key} for each key.
	spool  *os.File
	unread *bufio.Reader
	// messages counts those read, blank ones included, so that it is a line number.
	messages int64
	// Total counts the keys in the spool, and Checked those that are done.
	Total, Checked int64
}

// listed is what a listing holds for one collection.
type listed struct {
	*cdc.Collection
	forms     *formSet
	spellings spellings
}

// Read runs the known_keys input to its end. The caller closes the listing.
func Read(ctx context.Context, src *mongodb.Source, open func() (*service.OwnedInput, error), log *service.Logger) (*Listing, error) {
	spool, err := os.CreateTemp("", "mongocdc-keys-")
	if err != nil {
		return nil, fmt.Errorf("cannot keep the listing on disk; point TMPDIR at a writable folder: %w", err)
	}
	// Unlinked at once, it is gone after any kind of exit.
	_ = os.Remove(spool.Name())
	l := &Listing{src: src, log: log, collections: map[cdc.Namespace]*listed{}, spool: spool}

	if err = l.fill(ctx, open); err == nil {
		err = l.vet(ctx)
	}
	if err == nil {
		_, err = spool.Seek(0, io.SeekStart)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	l.unread = bufio.NewReader(spool)
	return l, nil
}

// Close frees the listing's disk space.
func (l *Listing) Close() { _ = l.spool.Close() }

func (l *Listing) add(ctx context.Context, out io.Writer, msg *service.Message) error {
	body, err := msg.AsBytes()
	if err = errors.Join(err, msg.GetError()); err != nil {
		return err
	}
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))); len(body) == 0 {
		return nil
	}
	of, err := l.collectionOf(ctx, msg)
	if err != nil {
		return err
	}
	key, err := parseKey(body, of.Collection)
	if err != nil {
		return fmt.Errorf("%.100q is not a document_key of collection %q: %w", body, l.src.Name(of.Namespace), err)
	}
	of.forms.note(cdc.ID(key))
	of.spellings.note(cdc.ID(key))
	l.Total++
	_, err = out.Write(bsoncore.BuildDocument(nil, bsoncore.AppendDocumentElement(nil, of.String(), key)))
	return err
}

func (l *Listing) collectionOf(ctx context.Context, msg *service.Message) (*listed, error) {
	ns, err := l.namespaceOf(msg)
	if err != nil {
		return nil, err
	}
	if of := l.collections[ns]; of != nil {
		return of, nil
	}
	if !l.src.Captures(ns) {
		return nil, fmt.Errorf("its collection %q is not captured", l.src.Name(ns))
	}
	coll, err := l.src.Refresh(ctx, ns)
	if err != nil {
		return nil, err
	}
	if err := l.src.CheckKnownKeys(coll); err != nil {
		return nil, err
	}
	texts, err := l.sample(ctx, ns, coll.SeenAt, ofKind(bson.TypeString), watchedStrings)
	if err != nil {
		return nil, err
	}
	of := &listed{Collection: coll, forms: newFormSet(), spellings: watch(texts)}
	l.Absent = l.Absent || !coll.Exists()
	l.collections[ns] = of
	return of, nil
}

func (l *Listing) namespaceOf(msg *service.Message) (ns cdc.Namespace, err error) {
	scope := l.src.Scope
	ns.Database = scope.Database
	// With one database the metadata is not read, since it may name the destination's.
	if l.src.WatchesDeployment() {
		ns.Database, _ = msg.MetaGet("database")
	}
	if ns.Database == "" {
		return ns, errors.New("it has no database metadata, which is needed with database_patterns")
	}
	ns.Collection, _ = msg.MetaGet("collection")
	if ns.Collection == "" {
		if len(scope.Names) != 1 || len(scope.Patterns.Texts) > 0 {
			return ns, errors.New("it has no collection metadata, which is needed unless just one collection is captured")
		}
		ns.Collection = scope.Names[0]
	}
	return ns, nil
}
