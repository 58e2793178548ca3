package connection

import (
	"context"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

var shortTimeouts = timeouts{connect: 4 * time.Second, check: 250 * time.Millisecond, reply: time.Second}

// OpenWithShortTimeouts lets the tests outside the package, which may import the
// harness, run in seconds.
func OpenWithShortTimeouts(t *testing.T, url string) (*mongo.Client, error) {
	client, err := mustParse(t, url).open(t.Context(), shortTimeouts)
	if err == nil {
		t.Cleanup(func() { abandon(context.Background(), client) })
	}
	return client, err
}
