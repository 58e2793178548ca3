package topology_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestAReadOnlyUserOverTLS(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.Secure)
	db.Fill("c", 200, harness.Numbered)
	p := pipeline(db, `{snapshot_parallelism: 4, collection_patterns: ["later.*"], backfills: [{id: b, collection: c, filter: '{"_id": 5}'}]}`)
	p.Setf(`{url: %q}`, db.Server.URLAs(db.NewUser("secret", "read")))
	p.RunFor(50)
	require.Len(t, harness.Copies(p.WaitStored(func(*checkpoint.State) bool { return true }))[0].Ranges, 4)

	p.Start()
	require.Len(t, p.WaitCopied(), 201)
	db.Update("c", `{"_id": 1}`, incrementN)
	db.Delete("c", `{"_id": 2}`)
	db.Insert("later_on", `{"_id": 1}`)
	p.WaitConverged("c", "later_on")
	require.Zero(t, p.Metric("mongodb_cdc_errors_total"))
}

func TestAUserWithoutTheReadRoleIsToldWhichItNeeds(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.Secure)
	p := pipeline(db, `{}`)
	p.Setf(`{url: %q}`, db.Server.URLAs(db.NewUser("secret", "userAdmin")))
	require.NoError(t, p.Launch())
	p.WaitLog("the role `read` on database")
	require.Error(t, p.Ready())
}

func TestAPasswordLogsInAndIsNeverShown(t *testing.T) {
	t.Parallel()
	// Every spelling of the password, right or wrong, holds both of its ends.
	const head, tail = "Zq7head", "tail9Xw"
	const password = head + "@:/#%" + tail
	db := harness.NewDatabase(t, harness.Secure)
	db.Insert("c", `{"_id": 1}`)
	user := db.NewUser(password, "read")
	anonymous := db.Server.URLAs(nil)

	for name, c := range map[string]struct{ url, field, refusal string }{
		"in its field":       {anonymous, password, ""},
		"in the URL":         {db.Server.URLAs(user), "", ""},
		"wrong in its field": {anonymous, password + "!", "authentication failed"},
		"wrong in the URL":   {db.Server.URLAs(url.UserPassword(user.Username(), password+"!")), "", "authentication failed"},
		"not escaped":        {strings.Replace(anonymous, "://", "://"+user.Username()+":"+password+"@", 1), "", "url"},
		"in a malformed URL": {strings.Replace(db.Server.URLAs(user), "://", ":/", 1), "", "url"},
	} {
		t.Run(name, func(t *testing.T) {
			p := pipeline(harness.NewDatabase(t, harness.Secure).Sibling(db.Name()), `{}`)
			p.Overrides = `logger: {level: trace}`
			p.Setf(`{url: %q}`, c.url)
			if c.field != "" {
				p.Setf(`{username: %q, password: %q}`, user.Username(), c.field)
			}
			process := p.LaunchBinary()
			var stored string
			switch c.refusal {
			case "":
				require.Len(t, p.WaitCopied(), 1)
				p.Stop()
				stored, _ = p.Checkpoint()
			case "url":
				require.Error(t, process.Wait())
				p.WaitLog("url: ")
			default:
				p.WaitLog(c.refusal, "check username and password")
				require.Error(t, p.Ready())
				p.Stop()
			}
			require.NotRegexp(t, head+"|"+tail, p.Logs()+stored)
		})
	}
}
