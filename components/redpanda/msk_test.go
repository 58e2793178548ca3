package redpanda

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// startMSK gives a broker that checks each login with AWS's own signer, and the
// key and token of the last good one. The key K has the secret "QZ-K".
func startMSK(t *testing.T) (fake, *atomic.Value) {
	b, login := startFake(t), new(atomic.Value)
	b.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		assert.Equal(t, saslMSK, request.(*kmsg.SASLHandshakeRequest).Mechanism)
		return request.ResponseKind(), nil, true
	})
	b.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		var got map[string]string
		if err := json.Unmarshal(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes, &got); err != nil {
			return nil, err, true
		}
		id, _, _ := strings.Cut(got["x-amz-credential"], "/")
		keys := aws.Credentials{AccessKeyID: id, SecretAccessKey: "QZ-" + id, SessionToken: got["x-amz-security-token"]}
		at, _ := time.Parse("20060102T150405Z", got["x-amz-date"])
		connect, _ := http.NewRequest(http.MethodGet, "kafka://127.0.0.1/?Action=kafka-cluster%3AConnect&X-Amz-Expires=900", nil)
		signed, _, err := signer.NewSigner().PresignHTTP(t.Context(), keys, connect, fmt.Sprintf("%x", sha256.Sum256(nil)), "kafka-cluster", "eu-west-3", at)
		if err != nil {
			return nil, err, true
		}
		if want, _ := url.Parse(signed); want.Query().Get("X-Amz-Signature") != got["x-amz-signature"] {
			return nil, errors.New("wrong signature"), true
		}
		login.Store(strings.TrimSpace(id + " " + keys.SessionToken))
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.SASLAuthBytes = []byte(`{"version":"2020_10_22"}`)
		return response, nil, true
	})
	return b, login
}

func TestMSKLogins(t *testing.T) {
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Regexp(t, `Credential=STATIC/\d+/ap-south-1/sts/`, r.Header.Get("Authorization"))
		if r.FormValue("RoleArn") != "arn:aws:iam::1:role/writer" || r.FormValue("ExternalId") != "x1" {
			http.Error(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>no\nQZ-token</Message></Error></ErrorResponse>", http.StatusForbidden)
			return
		}
		fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>QZ-ROLE</SecretAccessKey>
			<SessionToken>session</SessionToken><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
			time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	}))
	defer sts.Close()

	// The machine's own AWS set-up is hidden, and nothing leaves loopback.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	profiles := filepath.Join(t.TempDir(), "credentials")
	require.NoError(t, os.WriteFile(profiles, []byte("[work]\naws_access_key_id=PROFILE\naws_secret_access_key=QZ-PROFILE\n"), 0o600))
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": sts.URL, "AWS_REGION": "eu-west-3",
		"AWS_CONFIG_FILE": profiles + ".none", "AWS_SHARED_CREDENTIALS_FILE": profiles,
		"AWS_ACCESS_KEY_ID": "AMBIENT", "AWS_SECRET_ACCESS_KEY": "QZ-AMBIENT",
	} {
		t.Setenv(name, value)
	}

	b, login := startMSK(t)
	as := func(block string) *output { return b.output("sasl: [{mechanism: AWS_MSK_IAM, " + block + "}]") }
	role := "aws: {region: ap-south-1, endpoint: '" + sts.URL + "', credentials: {id: STATIC, secret: QZ-STATIC, role: 'arn:aws:iam::1:role/writer', role_external_id: "
	for block, want := range map[string]string{
		"":                                    "AMBIENT",
		"aws: {credentials: {profile: work}}": "PROFILE",
		"aws: {credentials: {id: STATIC, secret: QZ-STATIC, token: 'a+b/c='}}": "STATIC a+b/c=",
		role + "x1}}": "ROLE session",
	} {
		require.NoError(t, as(block).WriteBatch(t.Context(), batchOf("t", "a=1")), block)
		assert.Equal(t, want, login.Load(), block)
	}
	for block, want := range map[string]string{
		"aws: {credentials: {id: STATIC, secret: QZ-wrong}}": "check seed_brokers, tls and sasl",
		"aws: {credentials: {profile: absent}}":              "cannot get credentials",
		role + "x2}}":                                        "AccessDenied",
	} {
		err := as(block).Connect(t.Context())
		require.ErrorContains(t, err, want, block)
		assert.NotContains(t, err.Error(), "QZ")
	}
}
