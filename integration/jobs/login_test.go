package jobs

import (
	"encoding/base64"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestTheAuditAPICanRequireALogin(t *testing.T) {
	db := newDatabase(t)
	const hashOfSecret = "$2a$04$oj6pq3rF/SPy/F0UqbZ2GeLXPlEpAk7CtLBSQ3hKcW9JLs0ak3m5."
	api := example(t, db, "audit-api.yaml",
		"http.basic_auth.enabled=true", "http.basic_auth.username=auditor", "http.basic_auth.algorithm=bcrypt",
		"http.basic_auth.password_hash="+base64.StdEncoding.EncodeToString([]byte(hashOfSecret)))
	api.Launch()
	trail := api.Address() + "/auditrecords/1/n"
	harness.Eventually(t, func() error {
		response, err := http.Get("http://auditor:secret@" + trail)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return nil
	})
	require.Equal(t, http.StatusUnauthorized, send(t, http.MethodGet, "http://"+trail, http.Header{}, "").status)
}
