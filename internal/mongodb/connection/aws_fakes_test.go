package connection

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"go.mongodb.org/mongo-driver/v2/bson"
)

var keyID = regexp.MustCompile(`Credential=([^/]+)/\d+/([^/]+)/`)

// fakeAWS is an STS and a MongoDB that offers MONGODB-AWS, both on loopback.
// The key K has the secret "secret-K", and if temporary the token "token-K".
type fakeAWS struct {
	url string // MongoDB's

	mu       sync.Mutex
	lifetime time.Duration // of the next sessions
	refusing bool          // whether STS refuses to assume roles
	assumed  []string      // one line for each AssumeRole
	logins   []string      // the key and token of each MONGODB-AWS exchange that was signed rightly
	nonces   [][]byte      // by conversation
}

// startAWS hides the machine's own AWS set-up, and leaves the key AMBIENT in
// the environment. That is also the first thing the driver would fall back to.
func startAWS(t *testing.T) *fakeAWS {
	f := &fakeAWS{lifetime: time.Hour}
	sts := httptest.NewServer(f)
	t.Cleanup(sts.Close)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(t.TempDir(), "config"))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(t.TempDir(), "credentials"))
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_ENDPOINT_URL", sts.URL)
	t.Setenv("AWS_ACCESS_KEY_ID", "AMBIENT")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret-AMBIENT")
	f.url = serveWire(t, 21, f.converse)
	return f
}

func (f *fakeAWS) change(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fakeAWS) seen() (assumed, logins []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.assumed), slices.Compact(slices.Clone(f.logins))
}

// ServeHTTP answers AssumeRole with the key <role>-<number of the call>.
func (f *fakeAWS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	caller, role, token := keyID.FindStringSubmatch(r.Header.Get("Authorization")), r.FormValue("RoleArn"), r.Header.Get("X-Amz-Security-Token")
	f.assumed = append(f.assumed, fmt.Sprintf("%s by %s (%s) in %s for %ss, external id %q",
		role, caller[1], token, caller[2], r.FormValue("DurationSeconds"), r.FormValue("ExternalId")))
	if f.refusing {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not trusted.\n\nThe request was x-amz-security-token:%s</Message></Error></ErrorResponse>", token)
		return
	}
	fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%[1]s-%[2]d</AccessKeyId>
		<SecretAccessKey>secret-%[1]s-%[2]d</SecretAccessKey><SessionToken>token-%[1]s-%[2]d</SessionToken>
		<Expiration>%[3]s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
		role, len(f.assumed), time.Now().Add(f.lifetime).UTC().Format(time.RFC3339))
}

// converse is the server's side of MONGODB-AWS.
func (f *fakeAWS) converse(command bson.Raw) bson.M {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, data := command.Lookup("payload").Binary()
	payload := bson.Raw(data)
	if mechanism, ok := command.Lookup("mechanism").StringValueOK(); ok && mechanism == awsMechanism {
		_, half := payload.Lookup("r").Binary()
		nonce := slices.Concat(half, half)
		f.nonces = append(f.nonces, nonce)
		challenge, _ := bson.Marshal(bson.M{"s": nonce, "h": "sts.amazonaws.com"})
		return bson.M{"ok": 1, "conversationId": len(f.nonces) - 1, "done": false, "payload": challenge}
	}
	conversation := command.Lookup("conversationId").AsInt64()
	authorization := payload.Lookup("a").StringValue()
	key := keyID.FindStringSubmatch(authorization)[1]
	token, _ := payload.Lookup("t").StringValueOK()
	if command.Lookup("$db").StringValue() != "$external" || authorization != sign(key, token, f.nonces[conversation], payload.Lookup("d").StringValue()) {
		return bson.M{"ok": 0, "code": 18, "errmsg": "Authentication failed."}
	}
	f.logins = append(f.logins, strings.TrimSpace(key+" "+token))
	return bson.M{"ok": 1, "conversationId": conversation, "done": true, "payload": []byte{}}
}

// sign gives the Authorization header that the holder of key's secret would send.
func sign(key, token string, nonce []byte, date string) string {
	const body = "Action=GetCallerIdentity&Version=2011-06-15"
	r := httptest.NewRequest(http.MethodPost, "https://sts.amazonaws.com/", strings.NewReader(body))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("X-MongoDB-Server-Nonce", base64.StdEncoding.EncodeToString(nonce))
	r.Header.Set("X-MongoDB-GS2-CB-Flag", "n")
	at, _ := time.Parse("20060102T150405Z", date)
	credentials := aws.Credentials{AccessKeyID: key, SecretAccessKey: "secret-" + key, SessionToken: token}
	_ = signer.NewSigner().SignHTTP(context.Background(), credentials, r, fmt.Sprintf("%x", sha256.Sum256([]byte(body))), "sts", "us-east-1", at)
	return r.Header.Get("Authorization")
}
