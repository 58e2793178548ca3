package messages_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestExclusionsFollowACollectionThroughRenamesAndRestarts(t *testing.T) {
	db := newDatabase(t)
	rename := func(from, to string) {
		db.Admin(fmt.Sprintf(`{"renameCollection":"%s.%s","to":"%[1]s.%[3]s"}`, db.Name(), from, to))
	}
	db.Insert("users", `{"_id":1,"password":"hunter2"}`)
	p := pipeline(db, `{collections: null, collection_patterns: ['users.*'], stream_snapshot: true, exclude_fields: {users: [password]}}`)
	arrived := func(collection string, count int) {
		t.Helper()
		p.WaitCaughtUp()
		require.Len(t, p.WaitCopied().Where("collection", collection), count)
	}
	p.Start()
	p.WaitCopied()

	rename("users", "users_old")
	arrived("users_old", 1)
	p.WaitLog("users_old", "keeps the exclude_fields and include_fields of its former names")
	p.Stop()

	// By way of names that are not captured.
	db.Insert("users_old", `{"_id":2,"password":"hunter2"}`)
	rename("users_old", "aside")
	rename("aside", "further")
	rename("further", "users_older")
	p.Start()
	arrived("users_older", 2)
	for _, m := range p.Sink.Messages() {
		require.NotContains(t, fmt.Sprint(m.Body, m.Schema), "password")
	}

	// They go with the collection, and not with its later name.
	db.Run(`{"drop":"users_older"}`)
	db.Insert("users_older", `{"_id":3,"password":"public"}`)
	p.Sink.WaitFor(func(m harness.Message) bool { return strings.Contains(m.Body, "public") })
}

func TestExclusionsFollowARenameThatTheFirstCopyMeetsBeforeTheStream(t *testing.T) {
	const excluding = `exclude_fields: {users: [password]}`
	for name, atFirst := range map[string]string{"set from the start": excluding, "set at the restart": `{}`} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			db.Fill("users_log", 100, harness.Numbered)
			db.Fill("users_old", 100, harness.Numbered)
			p := pipeline(db, `{collections: null, collection_patterns: ['users.*'], stream_snapshot: true, read_batch_size: 10, checkpoint_limit: 10}`)
			p.Set(atFirst)
			p.RunFor(50)

			db.Insert("users", `{"_id":"new","password":"hunter2"}`)
			db.Admin(fmt.Sprintf(`{"renameCollection":"%s.users","to":"%[1]s.users_old","dropTarget":true}`, db.Name()))
			p.Set(excluding)
			p.Start()
			p.WaitLog("users_old", "to learn whether it was renamed")
			p.WaitCaughtUp()
			require.NotEmpty(t, p.WaitCopied().Where("collection", "users_old").Where("document_key", `{"_id":"new"}`))
			for _, m := range p.Sink.Messages() {
				require.NotContains(t, fmt.Sprint(m.Body, m.Schema), "password")
			}
		})
	}
}

func TestACollectionThatHasGoneIsForgotten(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{collections: null, collection_patterns: ['log_.*'], stream_snapshot: true}`)
	p.Start()
	db.Insert("log_1", `{"_id":1,"early":true}`)
	p.WaitCaughtUp()
	stored, _ := p.Checkpoint()
	require.Contains(t, stored, "log_1")

	db.Run(`{"drop":"log_1"}`)
	p.WaitCaughtUp()
	stored, _ = p.Checkpoint()
	require.NotContains(t, stored, "log_1")

	db.Insert("log_1", `{"_id":1}`)
	require.NotContains(t, fmt.Sprint(p.Sink.WaitCount(2)[1].Schema), "early")
}
