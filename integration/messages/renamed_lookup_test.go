package messages_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALookupLeavesOutWhatANameInBetweenExcludes(t *testing.T) {
	db := newDatabase(t)
	rename := func(from, to string) {
		db.Admin(fmt.Sprintf(`{"renameCollection":"%s.%s","to":"%[1]s.%[3]s"}`, db.Name(), from, to))
	}
	db.Insert("staging", `{"_id":1}`)
	p := pipeline(db, `{collections: [staging, users], stream_snapshot: true, exclude_fields: {users: [password]}}`)
	p.Start()
	p.WaitCopied()
	p.WaitCaughtUp()
	p.Stop()

	db.Run(`{"update":"staging","updates":[{"q":{},"u":{"$set":{"name":"kept"}}}]}`)
	rename("staging", "users")
	db.Run(`{"update":"users","updates":[{"q":{},"u":{"$set":{"password":"hunter2"}}}]}`)
	rename("users", "archive")
	p.Start()
	p.WaitCaughtUp()
	updates := p.Sink.Messages().Where("operation", "update")
	require.Len(t, updates.Where("collection", "staging"), 1)
	for _, m := range updates {
		require.Contains(t, m.Body, "kept")
		require.NotContains(t, m.Body, "hunter2")
	}
}
