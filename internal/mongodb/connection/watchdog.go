package connection

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// timeouts are the default limits of a client.
type timeouts struct {
	// connect bounds a dial with its handshake and login, unless the URL sets connectTimeoutMS.
	connect time.Duration
	// check is the silence after which the server is asked about a request.
	check time.Duration
	// reply is how long a request may wait on the server with no sign of progress.
	reply time.Duration
}

var defaultTimeouts = timeouts{connect: 10 * time.Second, check: 5 * time.Second, reply: 20 * time.Second}

const (
	// timeoutMemory is how long a reply timeout affects later requests. It
	// outlasts the longest back-off between retries.
	timeoutMemory = 2 * time.Minute
	// A request above largeRequest may still be in the network's buffers long
	// after it was written, so the server need not know of it yet.
	largeRequest = 32 << 10
)

// watchdog ends the round trips of one client that would never end.
//
// A fixed deadline cannot: a scan may rightly take an hour to give its first
// byte, and would be begun again for ever. So after timeouts.check of silence
// the watchdog asks the server about the request, over a new connection:
//
//	no answer, or no such request   the connection is closed
//	it has advanced since last time the wait goes on
//	anything else                   the connection is closed after the reply timeout
//
// The last case is a lock or a wait for replication, but also work that shows no
// progress, such as an index build or a scan behind mongos. So each such timeout
// doubles the next, and a retry gets through in the end.
//
// The driver takes a closed connection for a network error: it drops the
// server's idle connections, checks the server, and retries once where that is safe.
type watchdog struct {
	timeouts timeouts
	options  *options.ClientOptions
	log      *service.Logger

	mu sync.Mutex
	// sockets holds the open connections by their local address.
	sockets map[string]*socket
	dialled int
	// doubled is the reply timeout until timeoutMemory after the latest of timedOut.
	doubled  time.Duration
	timedOut map[string]time.Time // by server
	warned   time.Time
}

func newWatchdog(limits timeouts, opts *options.ClientOptions, log *service.Logger) *watchdog {
	return &watchdog{timeouts: limits, options: opts, log: log, sockets: map[string]*socket{}, timedOut: map[string]time.Time{}}
}

// request is the use of a connection by one operation.
type request struct {
	// watched is false on a connection that the driver is setting up or uses to
	// monitor the server. There it sets deadlines of its own, from connectTimeoutMS.
	watched bool
	// connectionID is the server's number for the connection, if it can be asked about.
	connectionID *int64
	replyTimeout time.Duration
	// await is the silence that the request itself asks for.
	await time.Duration
	// written counts the bytes sent so far.
	written int
}

// silence is a stretch of a request in which no byte moves.
type silence struct {
	request
	began time.Time
	// activeAt is when it began, or when the server's count of yields last grew.
	activeAt time.Time
	yields   int64
	// missing says that the server did not know the request when it was last asked.
	missing bool
}

type awaitKey struct{}

// Awaiting marks ctx as that of requests which ask the server to wait for up to d.
func Awaiting(ctx context.Context, d time.Duration) context.Context {
	return context.WithValue(ctx, awaitKey{}, d)
}

// begin starts to watch the connection with this local address.
func (w *watchdog) begin(ctx context.Context, local string, connectionID *int64) {
	await, _ := ctx.Value(awaitKey{}).(time.Duration)
	w.mu.Lock()
	defer w.mu.Unlock()
	for server, at := range w.timedOut {
		if time.Since(at) > timeoutMemory {
			delete(w.timedOut, server)
		}
	}
	if len(w.timedOut) == 0 {
		w.doubled = 0
	}
	if s := w.sockets[local]; s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.request = request{watched: true, connectionID: connectionID, await: await, replyTimeout: max(w.doubled, w.timeouts.reply)}
	}
}

// hasTimedOut reports whether a server has lately kept a request waiting too long.
func (w *watchdog) hasTimedOut(server string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, found := w.timedOut[server]
	return found
}

// judge returns how much longer a silent request may wait before it is judged
// again, or why it must end. deadline is the driver's, or zero.
func (w *watchdog) judge(ctx context.Context, server string, r *silence, deadline time.Time) (time.Duration, error) {
	wasMissing := r.missing
	op, err := w.ask(ctx, server, r, deadline)
	r.missing = err == nil && op == nil && r.written <= largeRequest
	waited := time.Since(r.began).Round(time.Second)

	switch {
	case ctx.Err() != nil || !deadline.IsZero() && time.Now().After(deadline):
		// The next read or write fails as the driver expects it to.
	case mongo.IsTimeout(err):
		return 0, w.closing(fmt.Errorf("MongoDB at %s has sent nothing for %v, and does not answer a new connection: it is frozen, or the network to it is down", server, waited))
	case r.missing && wasMissing:
		return 0, w.closing(fmt.Errorf("MongoDB at %s has sent nothing for %v, and is not working on the request: a proxy or firewall has dropped the connection", server, waited))
	case r.missing:
		// The reply may be on its way.
		return w.timeouts.check / 5, nil
	case op != nil && op.Yields > r.yields:
		r.yields, r.activeAt = op.Yields, time.Now()
	case deadline.IsZero() && w.options.Timeout == nil && time.Since(r.activeAt) >= r.await+r.replyTimeout:
		w.mu.Lock()
		w.doubled, w.timedOut[server] = max(w.doubled, 2*r.replyTimeout), time.Now()
		w.mu.Unlock()
		return 0, w.closing(fmt.Errorf("MongoDB at %s has not replied for %v, and shows no progress: it may be waiting for a lock, "+
			"for replication or for a shard; the next request may take %v", server, waited, 2*r.replyTimeout))
	}
	if waited >= r.await+w.timeouts.reply {
		w.warn(fmt.Sprintf("MongoDB at %s has not yet replied to a request of %v ago, which may be a long scan, or wait for a lock or for replication", server, waited))
	}
	return w.timeouts.check, nil
}

// operation is an entry of $currentOp.
type operation struct {
	// Yields grows every few milliseconds of a scan.
	Yields int64 `bson:"numYields"`
}

// ask returns the operation that runs on the request's connection, or nil. Any
// user may see their own. It has a client of its own, since the request's may
// have no connection to spare, or only silent ones.
func (w *watchdog) ask(ctx context.Context, server string, r *silence, deadline time.Time) (*operation, error) {
	if r.connectionID == nil {
		return nil, errors.ErrUnsupported
	}
	if limit := time.Now().Add(w.timeouts.connect); deadline.IsZero() || limit.Before(deadline) {
		deadline = limit
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	opts := options.Client().SetHosts([]string{server}).SetDirect(true).SetServerMonitoringMode(options.ServerMonitoringModePoll)
	opts.Auth, opts.TLSConfig, opts.AppName = w.options.Auth, w.options.TLSConfig, w.options.AppName
	opts.DisableOCSPEndpointCheck, opts.DisableCertificateRevocationCheck = w.options.DisableOCSPEndpointCheck, w.options.DisableCertificateRevocationCheck
	client, err := mongo.Connect(opts)
	if err != nil {
		return nil, err
	}
	defer abandon(ctx, client)
	cursor, err := client.Database("admin").Aggregate(ctx, mongo.Pipeline{
		{{Key: "$currentOp", Value: bson.M{"localOps": true}}},
		{{Key: "$match", Value: bson.M{"connectionId": *r.connectionID}}},
		{{Key: "$project", Value: bson.M{"numYields": 1}}},
	})
	if err != nil {
		return nil, err
	}
	if !cursor.Next(ctx) {
		return nil, cursor.Err()
	}
	op := new(operation)
	return op, cursor.Decode(op)
}

// closing logs why a connection is closed, since the driver may retry in silence.
func (w *watchdog) closing(cause error) error {
	w.log.Warnf("Closing a connection: %v", cause)
	return cause
}

// warn logs a wait that goes on, at most once for each reply timeout.
func (w *watchdog) warn(message string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.warned) >= w.timeouts.reply {
		w.warned = time.Now()
		w.log.Warn(message)
	}
}
