// Package redis registers the redis cache, a thin layer over go-redis.
// Durability is the Redis server's to provide.
package redis

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/lint"
)

const (
	fieldURL        = "url"
	fieldPrefix     = "prefix"
	fieldKind       = "kind"
	fieldMaster     = "master"
	fieldDefaultTTL = "default_ttl"
	fieldTLS        = "tls"
	fieldClientName = "client_name"
	fieldRetries    = "retries"

	kindSimple   = "simple"
	kindCluster  = "cluster"
	kindFailover = "failover"
)

// errURL stands in for the parsers' errors, which quote the URL and its password.
var errURL = errors.New(fieldURL + ": is malformed: the form is redis://[[user]:password@]host[:port][/database][?option=value], " +
	"with any of @ / ? # % in the password percent-encoded")

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Summary("Stores values in Redis.").
		Fields(
			service.NewStringField(fieldURL).
				Description("`redis://[[user]:password@]host[:port][/database]`, or `tcp://` for the same, `rediss://` or `unix://`. For `cluster` and `failover`, several separated by commas, of which the first gives the login and options.").
				Example("redis://localhost:6379/0").Secret(),
			service.NewStringField(fieldPrefix).Description("Put before every key.").Default(""),
			service.NewStringEnumField(fieldKind, kindSimple, kindCluster, kindFailover).
				Description("One server, a Redis Cluster, or the Sentinels that know the master.").Default(kindSimple).Advanced(),
			service.NewStringField(fieldMaster).Description("The master's name, for `failover`.").Default("").Advanced(),
			service.NewDurationField(fieldDefaultTTL).
				Description("When values expire. Leave it unset for checkpoints: an expired one is a fresh start.").Optional().Advanced(),
			service.NewStringField(fieldClientName).Description("The name that `CLIENT LIST` shows for each connection.").Default("").Advanced(),
			service.NewBackOffField(fieldRetries, true, &backoff.ExponentialBackOff{
				InitialInterval: 500 * time.Millisecond, MaxInterval: time.Second, MaxElapsedTime: 5 * time.Second,
			}).Description("How a call that fails is tried again. A refused login is not.").Advanced(),
			service.NewTLSToggledField(fieldTLS),
		)
}

func init() {
	service.MustRegisterCache("redis", lint.With("redis", spec(), parse), func(conf *service.ParsedConfig, _ *service.Resources) (service.Cache, error) {
		return newCache(conf)
	})
}

// config is what the fields say, once they are checked.
type config struct {
	prefix     string
	defaultTTL time.Duration // zero for none
	retries    backoff.ExponentialBackOff
	newClient  func() redis.UniversalClient
}

func parse(conf *service.ParsedConfig) (c config, err error) {
	var prefixErr, ttlErr, retriesErr, clientErr error
	c.prefix, prefixErr = conf.FieldString(fieldPrefix)
	c.defaultTTL, ttlErr = parseTTL(conf)
	c.retries, retriesErr = parseRetries(conf)
	c.newClient, clientErr = parseClient(conf)
	return c, errors.Join(prefixErr, ttlErr, retriesErr, clientErr)
}

func parseTTL(conf *service.ParsedConfig) (time.Duration, error) {
	if !conf.Contains(fieldDefaultTTL) {
		return 0, nil
	}
	ttl, err := conf.FieldDuration(fieldDefaultTTL)
	if err != nil || ttl < 0 {
		return 0, &lint.FieldError{Field: fieldDefaultTTL, Err: errors.New("must be a duration such as 1h, and not negative")}
	}
	return ttl, nil
}

func parseRetries(conf *service.ParsedConfig) (backoff.ExponentialBackOff, error) {
	b, err := conf.FieldBackOff(fieldRetries)
	if err == nil && (b.InitialInterval <= 0 || b.MaxInterval <= 0 || b.MaxElapsedTime < 0) {
		err = errors.New("initial_interval and max_interval must be above zero, and max_elapsed_time not below")
	}
	if err != nil {
		return backoff.ExponentialBackOff{}, &lint.FieldError{Field: fieldRetries, Err: err}
	}
	return *b, nil
}

// parseClient makes no client yet, since one may start to dial. The clients honour their
// context's deadline, which go-redis ignores by default, so that checkpoint_write_timeout bounds a write.
func parseClient(conf *service.ParsedConfig) (func() redis.UniversalClient, error) {
	name, nameErr := conf.FieldString(fieldClientName)
	if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		nameErr = &lint.FieldError{Field: fieldClientName, Err: errors.New("must be printable ASCII, with no spaces")}
	}
	list, urlErr := conf.FieldString(fieldURL)
	kind, kindErr := conf.FieldString(fieldKind)
	master, masterErr := conf.FieldString(fieldMaster)
	tlsConfig, useTLS, tlsErr := conf.FieldTLSToggled(fieldTLS)
	if err := errors.Join(nameErr, urlErr, kindErr, masterErr, tlsErr); err != nil {
		return nil, err
	}
	if useTLS {
		tlsConfig = cmp.Or(tlsConfig, &tls.Config{MinVersion: tls.VersionTLS12})
	} else {
		tlsConfig = nil
	}
	first, addrs, err := splitURLs(list)
	if err != nil {
		return nil, err
	}

	switch kind {
	case kindSimple:
		if len(addrs) > 1 {
			return nil, fmt.Errorf("%s: lists several servers: set %s to %s or %s", fieldURL, fieldKind, kindCluster, kindFailover)
		}
		o, err := redis.ParseURL(first)
		if err != nil {
			return nil, errURL
		}
		o.TLSConfig, o.ContextTimeoutEnabled = cmp.Or(tlsConfig, o.TLSConfig), true
		o.ConnMaxIdleTime = cmp.Or(o.ConnMaxIdleTime, maxIdleTime)
		o.ClientName = cmp.Or(name, o.ClientName)
		return func() redis.UniversalClient { return redis.NewClient(o) }, nil
	case kindCluster:
		o, err := redis.ParseClusterURL(first)
		if err != nil {
			return nil, errURL
		}
		o.Addrs = append(o.Addrs, addrs[1:]...)
		o.TLSConfig, o.ContextTimeoutEnabled = cmp.Or(tlsConfig, anyHost(o.TLSConfig)), true
		o.ConnMaxIdleTime = cmp.Or(o.ConnMaxIdleTime, maxIdleTime)
		o.ClientName = cmp.Or(name, o.ClientName)
		return func() redis.UniversalClient { return redis.NewClusterClient(o) }, nil
	case kindFailover:
		o, err := redis.ParseFailoverURL(first)
		if err != nil {
			return nil, errURL
		}
		if o.MasterName = cmp.Or(master, o.MasterName); o.MasterName == "" {
			return nil, fmt.Errorf("%s: is required when %s is %s", fieldMaster, fieldKind, kindFailover)
		}
		o.SentinelAddrs = append(o.SentinelAddrs, addrs[1:]...)
		o.Username, o.Password = cmp.Or(o.Username, o.SentinelUsername), cmp.Or(o.Password, o.SentinelPassword)
		o.TLSConfig, o.ContextTimeoutEnabled = cmp.Or(tlsConfig, anyHost(o.TLSConfig)), true
		o.ConnMaxIdleTime = cmp.Or(o.ConnMaxIdleTime, maxIdleTime)
		o.ClientName = cmp.Or(name, o.ClientName)
		return func() redis.UniversalClient { return redis.NewFailoverClient(o) }, nil
	default:
		return nil, fmt.Errorf("%s: %q is not one of %s, %s and %s", fieldKind, kind, kindSimple, kindCluster, kindFailover)
	}
}

// anyHost has each server verified under its own name, not the first URL's.
func anyHost(config *tls.Config) *tls.Config {
	if config != nil {
		config.ServerName = ""
	}
	return config
}

// nextURL tells a comma between URLs from one in a password.
var nextURL = regexp.MustCompile(`,\s*((?:rediss?|tcp)://)`)

// splitURLs gives the first URL of a list, and the address of each.
func splitURLs(list string) (first string, addrs []string, err error) {
	urls := strings.Split(nextURL.ReplaceAllString(strings.TrimSpace(list), "\n$1"), "\n")
	for i := range urls {
		if rest, isTCP := strings.CutPrefix(urls[i], "tcp://"); isTCP {
			urls[i] = "redis://" + rest
		}
		// An @ past the host means that the host is really part of the login.
		u, err := url.Parse(urls[i])
		if err != nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return "", nil, errURL
		}
		o, err := redis.ParseURL((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String())
		if err != nil {
			return "", nil, errURL
		}
		addrs = append(addrs, o.Addr)
	}
	return urls[0], addrs, nil
}
