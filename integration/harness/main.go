package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

// The deployments that most tests ask for. Any other Options work too.
var (
	OneMember    = localserver.Options{}
	ThreeMembers = localserver.Options{Topology: localserver.ThreeMembers}
	TwoShards    = localserver.Options{Topology: localserver.TwoShards}
	Standalone   = localserver.Options{Topology: localserver.Standalone}
	Secure       = localserver.Options{Secure: true}
	TinyOplog    = localserver.Options{TinyOplog: true}
)

// shared is what the tests of one package have in common.
var shared struct {
	mu       sync.Mutex
	servers  map[localserver.Options]func() (*server, error)
	cleanups []func() error
}

// Main is the body of a package's TestMain. It runs the tests, stops the
// shared servers, and fails if a goroutine has leaked, other than those that
// ignore names.
func Main(m *testing.M, ignore ...goleak.Option) {
	code := m.Run()
	var err error
	for _, cleanup := range shared.cleanups {
		err = errors.Join(err, cleanup())
	}
	if code == 0 {
		// The library behind Benthos's timers keeps one goroutine for good.
		meters := goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick")
		err = errors.Join(err, goleak.Find(append(ignore, meters)...))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func atExit(cleanup func() error) {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.cleanups = append(shared.cleanups, cleanup)
}

// server is a deployment as tests share it.
type server struct {
	*localserver.Deployment
	// failPoint is held while a FailCommand is on: a server has only one.
	failPoint sync.Mutex
}

// sharedServer starts a deployment the first time that it is asked for.
func sharedServer(opts localserver.Options) (*server, error) {
	shared.mu.Lock()
	if shared.servers == nil {
		shared.servers = map[localserver.Options]func() (*server, error){}
	}
	start, ok := shared.servers[opts]
	if !ok {
		start = sync.OnceValues(func() (*server, error) {
			deployment, err := localserver.Start(context.Background(), opts)
			if err != nil {
				return nil, err
			}
			atExit(deployment.Close)
			return &server{Deployment: deployment}, nil
		})
		shared.servers[opts] = start
	}
	shared.mu.Unlock()
	return start()
}
