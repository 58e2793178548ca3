package connection

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/internal/awskeys"
)

func TestAWSKeysReachTheExchange(t *testing.T) {
	for block, want := range map[string]string{
		"aws: {enabled: true}": "AMBIENT",
		"aws: {enabled: true, id: KEY, secret: secret-KEY, token: token-KEY}": "KEY token-KEY",
	} {
		f := startAWS(t)
		require.NoError(t, open(t, f.url+"&authMechanism=MONGODB-AWS&authSource=%24external", block))
		assumed, logins := f.seen()
		assert.Empty(t, assumed)
		assert.Equal(t, []string{want}, logins)
	}
}

func TestAWSRoleIsAssumedWithTheAmbientKey(t *testing.T) {
	f := startAWS(t)
	require.NoError(t, open(t, f.url, "aws: {enabled: true, role: reader, role_external_id: x1}"))
	assumed, logins := f.seen()
	assert.Equal(t, []string{`reader by AMBIENT () in us-east-1 for 3600s, external id "x1"`}, assumed)
	assert.Equal(t, []string{"reader-1 token-reader-1"}, logins)
}

func TestAWSRolesAreAssumedInOrder(t *testing.T) {
	f := startAWS(t)
	require.NoError(t, open(t, f.url, `aws: {enabled: true, id: KEY, secret: secret-KEY, region: eu-west-1, session_duration: 2h,
  roles: [{role: hub}, {role: reader, role_external_id: x2}]}`))
	assumed, logins := f.seen()
	assert.Equal(t, []string{
		`hub by KEY () in eu-west-1 for 7200s, external id ""`,
		`reader by hub-1 (token-hub-1) in eu-west-1 for 3600s, external id "x2"`,
	}, assumed)
	assert.Equal(t, []string{"reader-2 token-reader-2"}, logins)
}

// openExpiring opens a client that logs in anew for nearly every ping, with a
// session that is due for renewal from the start.
func openExpiring(t *testing.T, f *fakeAWS) *mongo.Client {
	f.change(func() { f.lifetime = awskeys.RenewEarly / 2 })
	client, err := mustParse(t, f.url+"&maxIdleTimeMS=1", "aws: {enabled: true, role: reader}").Open(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Disconnect(context.Background())) })
	return client
}

// pingUntil pings until done is content with what the fakes have seen.
func pingUntil(t *testing.T, f *fakeAWS, client *mongo.Client, done func(assumed, logins []string) bool) {
	require.Eventually(t, func() bool {
		return assert.NoError(t, client.Ping(t.Context(), nil)) && done(f.seen())
	}, time.Minute, 20*time.Millisecond)
}

func TestAWSSessionIsRenewedOnAnOpenClient(t *testing.T) {
	f := startAWS(t)
	client := openExpiring(t, f)
	_, before := f.seen()
	f.change(func() { f.lifetime = time.Hour })

	pingUntil(t, f, client, func(_, logins []string) bool { return len(logins) > len(before) })
	_, logins := f.seen()
	assert.Regexp(t, `^reader-\d+ token-reader-\d+$`, logins[len(logins)-1])
}

func TestAWSOutageNeverSwitchesToTheAmbientIdentity(t *testing.T) {
	f := startAWS(t)
	client := openExpiring(t, f)
	f.change(func() { f.refusing = true })
	calls, before := f.seen()

	pingUntil(t, f, client, func(assumed, _ []string) bool { return len(assumed) > len(calls) })
	_, during := f.seen()
	assert.Equal(t, before, during)

	f.change(func() { f.refusing = false })
	pingUntil(t, f, client, func(_, logins []string) bool { return len(logins) > len(before) })
	_, after := f.seen()
	assert.NotContains(t, after, "AMBIENT")
}

func TestAWSErrorsNameTheCureAndNoSecret(t *testing.T) {
	f := startAWS(t)
	err := open(t, f.url, "aws: {enabled: true, id: KEY, secret: QZwrong, token: QZtoken}")
	require.ErrorContains(t, err, "has a user in $external named after the ARN")
	assert.NotContains(t, err.Error(), "QZ")

	f.change(func() { f.refusing = true })
	err = open(t, f.url, "aws: {enabled: true, id: KEY, secret: QZsecret, token: QZtoken, role: reader}")
	require.ErrorContains(t, err, "each role trusts the identity before it")
	require.ErrorContains(t, err, "AccessDenied")
	assert.NotContains(t, err.Error(), "QZ")

	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	require.NoError(t, os.WriteFile(os.Getenv("AWS_CONFIG_FILE"), []byte("[default]\ncredential_process = echo QZsecret\n"), 0o600))
	err = open(t, f.url, "aws: {enabled: true}")
	require.ErrorContains(t, err, "credential_process")
	assert.NotContains(t, err.Error(), "QZ")
}
