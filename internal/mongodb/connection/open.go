package connection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/auth"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/description"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/xoptions"
)

// firstAnswer is how long Open waits for any server to answer, unless the URL
// sets serverSelectionTimeoutMS.
const firstAnswer = 5 * time.Second

// Open connects, logs in and pings with the read preference. The caller
// disconnects the client. Any error may pass with time, so it is worth a retry.
//
// No round trip of the client waits for ever, so its callers need set no
// deadline: see watchdog.
func (c Config) Open(ctx context.Context) (*mongo.Client, error) { return c.open(ctx, defaultTimeouts) }

func (c Config) open(ctx context.Context, limits timeouts) (*mongo.Client, error) {
	opts := options.Client().ApplyURI(c.url.reveal()).SetAppName(c.appName).SetReadPreference(c.ReadPreference())
	if errors.Is(opts.Validate(), connstring.ErrInvalidConnString) {
		// Parse accepted everything but what DNS adds, and the driver drops the cause.
		return nil, fmt.Errorf("cannot find %s: the lookup of its SRV and TXT records failed or gave unusable records: "+
			"check the host name in url and this machine's DNS, or list the hosts with mongodb://", c.Hosts())
	}
	if c.aws != nil {
		credential, err := c.aws.credential(ctx)
		if err != nil {
			return nil, err
		}
		opts.SetAuth(credential)
	}
	client, err := c.connect(opts, limits)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", fieldURL, err)
	}
	if err := ping(ctx, client, opts.ServerSelectionTimeout == nil); err != nil {
		abandon(ctx, client)
		if ctx.Err() != nil {
			return nil, fmt.Errorf("connecting to %s: %w", c.Hosts(), ctx.Err())
		}
		return nil, c.ExplainUnsupported(c.explain(err, opts.Auth))
	}
	return client, nil
}

// connect is mongo.Connect, with a router and a watchdog.
func (c Config) connect(opts *options.ClientOptions, limits timeouts) (*mongo.Client, error) {
	const driversPoolSize = 100 // mongo.Connect applies it, but not to a topology that it is given
	if opts.MaxPoolSize == nil {
		opts.SetMaxPoolSize(driversPoolSize)
	}
	if opts.ConnectTimeout == nil {
		opts.SetConnectTimeout(limits.connect)
	}
	limits.connect = cmp.Or(*opts.ConnectTimeout, limits.connect)
	watchdog := newWatchdog(limits, opts, c.log)
	settings, err := topology.NewConfig(opts.SetDialer(watchdog), nil)
	if err != nil {
		return nil, err
	}
	servers, err := topology.New(settings)
	if err != nil {
		return nil, err
	}
	if err := xoptions.SetInternalClientOptions(opts, "deployment", router{Topology: servers, config: c, watchdog: watchdog}); err != nil {
		return nil, err
	}
	return mongo.Connect(opts)
}

// abandon closes a client's sockets, and waits for no server.
func abandon(ctx context.Context, client *mongo.Client) {
	finished, cancel := context.WithCancel(ctx)
	cancel()
	_ = client.Disconnect(finished)
}

// ping gives up early, if quick is set, on a deployment of which no server
// answers. A short selection timeout would do the same, but would also fail
// every later operation that meets an election.
func ping(ctx context.Context, client *mongo.Client, quick bool) error {
	if quick {
		short, cancel := context.WithTimeout(ctx, firstAnswer)
		defer cancel()
		err := client.Ping(short, nil)
		var selection topology.ServerSelectionError
		if !mongo.IsTimeout(err) || errors.As(err, &selection) && !slices.ContainsFunc(selection.Desc.Servers, answered) {
			return err
		}
	}
	return client.Ping(ctx, nil)
}

func answered(s description.Server) bool { return s.Kind != description.Unknown }

func (c Config) explain(err error, login *options.Credential) error {
	var (
		selection topology.ServerSelectionError
		refusal   *auth.Error
	)
	switch {
	case strings.Contains(err.Error(), "reports wire version"): // the driver has no type for it
		return fmt.Errorf("the server is too old: upgrade it to MongoDB %s or later: %w", topology.MinSupportedMongoDBVersion, err)
	case errors.As(err, &selection):
		return c.explainSelection(selection.Desc.Servers)
	case login == nil || !errors.As(err, &refusal) || mongo.IsNetworkError(err) || mongo.IsTimeout(err):
		return fmt.Errorf("connecting to %s: %w", c.Hosts(), err)
	case c.aws != nil:
		return fmt.Errorf("authentication failed at %s with %s: check that the server offers it, and has a user in $external "+
			"named after the ARN of the IAM user or last role: %w", c.Hosts(), awsMechanism, refusal)
	default:
		return fmt.Errorf("authentication failed at %s for user %q of database %q: check username and password, "+
			"and set authSource in url to the database that the user was created in: %w", c.Hosts(), login.Username, login.AuthSource, refusal)
	}
}

func (c Config) explainSelection(servers []description.Server) error {
	if len(servers) == 0 {
		return fmt.Errorf("no server at %s belongs to the deployment that url describes: check its hosts, and its replicaSet option against the set's name", c.Hosts())
	}
	states := make([]string, len(servers))
	for i, s := range servers {
		switch {
		case s.LastError != nil:
			states[i] = fmt.Sprintf("%s: %v", s.Addr, s.LastError)
		case answered(s):
			states[i] = fmt.Sprintf("%s: %v", s.Addr, s.Kind)
		default:
			states[i] = fmt.Sprintf("%s: no answer", s.Addr)
		}
	}
	seen := strings.Join(states, "; ")
	if slices.ContainsFunc(servers, answered) {
		return fmt.Errorf("no server at %s suits the read preference %s (%s): check that the replica set is initiated, "+
			"and that a majority of its members are up", c.Hosts(), c.ReadPreference().Mode(), seen)
	}
	return fmt.Errorf("cannot reach MongoDB at %s (%s): check that it is running, the hosts, ports and tls options in url, and any firewall; "+
		"if its members go by names that this machine cannot reach, add directConnection=true", c.Hosts(), seen)
}
