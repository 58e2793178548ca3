package connection

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/description"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/mnet"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"
)

// Route narrows the read preference's choice of server for the operations that
// run under it. A server is named by its host:port.
type Route struct {
	// Prefer is taken if the read preference allows it.
	Prefer string
	// Avoid is taken only if the read preference allows no other.
	Avoid string
	// Only is taken whatever the read preference says.
	Only string
	// Trace, if set, records the choices.
	Trace *Trace
}

type routeKey struct{}

// On returns a context whose operations follow the route.
func (r Route) On(ctx context.Context) context.Context { return context.WithValue(ctx, routeKey{}, r) }

// Trace holds the last choice of a server. It is safe for concurrent use.
type Trace struct {
	mu     sync.Mutex
	server string
	others []string
}

// Last returns the server, and the other members of its replica set that the
// client knows of. The server is empty until one has been chosen.
func (t *Trace) Last() (server string, others []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.server, t.others
}

func (t *Trace) record(server string, deployment description.Topology) {
	var others []string
	for _, s := range deployment.Servers {
		if deployment.SetName != "" && s.Addr.String() != server && s.Kind != description.ServerKindRSArbiter {
			others = append(others, s.Addr.String())
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.server, t.others = server, others
}

// router is the driver's own topology, but for following routes and showing each
// connection that is taken to the watchdog. The driver's options can do neither.
type router struct {
	*topology.Topology
	config   Config
	watchdog *watchdog
}

func (r router) SelectServer(ctx context.Context, preference description.ServerSelector) (driver.Server, error) {
	route, _ := ctx.Value(routeKey{}).(Route)
	slow := time.AfterFunc(r.watchdog.timeouts.reply/2, func() {
		r.watchdog.warn("Waiting for a server: " + r.config.explainSelection(r.Description().Servers).Error())
	})
	server, err := r.Topology.SelectServer(ctx, selector{preference: preference, route: route, watchdog: r.watchdog})
	slow.Stop()
	selected, ok := server.(*topology.SelectedServer)
	if err != nil || !ok {
		return server, err
	}
	if route.Trace != nil {
		route.Trace.record(selected.Description().Addr.String(), r.Description())
	}
	return watchedServer{SelectedServer: selected, watchdog: r.watchdog}, nil
}

type selector struct {
	preference description.ServerSelector
	route      Route
	watchdog   *watchdog
}

func (s selector) SelectServer(deployment description.Topology, servers []description.Server) ([]description.Server, error) {
	if s.route.Only != "" {
		return named(servers, s.route.Only), nil
	}
	// A primary is never passed over, since what is asked of it must be current.
	healthy := slices.DeleteFunc(slices.Clone(servers), func(server description.Server) bool {
		name := server.Addr.String()
		return server.Kind == description.ServerKindRSSecondary && (name == s.route.Avoid || s.watchdog.hasTimedOut(name))
	})
	// It is judged alone, or a slightly faster member would put it outside the latency window.
	if preferred := named(healthy, s.route.Prefer); preferred != nil {
		if allowed, err := s.preference.SelectServer(deployment, preferred); err == nil && len(allowed) > 0 {
			return allowed, nil
		}
	}
	suitable, err := s.preference.SelectServer(deployment, healthy)
	if err == nil && len(suitable) == 0 {
		suitable, err = s.preference.SelectServer(deployment, servers)
	}
	return suitable, err
}

func named(servers []description.Server, name string) []description.Server {
	for i := range servers {
		if servers[i].Addr.String() == name {
			return servers[i : i+1]
		}
	}
	return nil
}

type watchedServer struct {
	*topology.SelectedServer
	watchdog *watchdog
}

func (s watchedServer) Connection(ctx context.Context) (*mnet.Connection, error) {
	conn, err := s.SelectedServer.Connection(ctx)
	if err != nil {
		return nil, err
	}
	if pooled, ok := conn.ReadWriteCloser.(*topology.Connection); ok {
		id := conn.ServerConnectionID()
		if s.Kind == description.TopologyKindLoadBalanced {
			id = nil // a new connection may reach another server
		}
		s.watchdog.begin(ctx, string(pooled.LocalAddress()), id)
	}
	return conn, nil
}
