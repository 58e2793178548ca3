package harness

import (
	"context"
	"testing"
	"time"
)

// Patience is how long a wait lasts before it fails the test. It is far more
// than anything should take, so that a loaded machine fails nothing.
const Patience = 90 * time.Second

// Eventually calls check until it returns nil. After Patience it fails the
// test with the last error, which should say what is still missing.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	start := time.Now()
	for {
		attempt := time.Now()
		err := check()
		if err == nil {
			return
		}
		if time.Since(start) > Patience {
			t.Fatalf("after %v: %v", Patience, err)
		}
		// A long wait, or a costly check, leaves the CPU to what is awaited.
		time.Sleep(max(5*time.Millisecond, min(time.Since(start)/10, 250*time.Millisecond), time.Since(attempt)))
	}
}

// Delay holds a batch in a Sink's policy for d, or until its pipeline ends.
func Delay(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
