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

	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	fieldURL        = "url"
	fieldPrefix     = "prefix"
	fieldKind       = "kind"
	fieldMaster     = "master"
	fieldDefaultTTL = "default_ttl"
	fieldTLS        = "tls"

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
				Description("A `redis://`, `rediss://` or `unix://` URL. For `cluster` and `failover`, several separated by commas, of which the first gives the login and options.").
				Example("redis://localhost:6379/0").Secret(),
			service.NewStringField(fieldPrefix).Description("Put before every key.").Default(""),
			service.NewStringEnumField(fieldKind, kindSimple, kindCluster, kindFailover).
				Description("One server, a Redis Cluster, or the Sentinels that know the master.").Default(kindSimple).Advanced(),
			service.NewStringField(fieldMaster).Description("The master's name, for `failover`.").Default("").Advanced(),
			service.NewDurationField(fieldDefaultTTL).
				Description("When values expire. Leave it unset for checkpoints: an expired one is a fresh start.").Optional().Advanced(),
			service.NewTLSToggledField(fieldTLS),
		)
}

func init() {
	service.MustRegisterCache("redis", spec(), func(conf *service.ParsedConfig, _ *service.Resources) (service.Cache, error) {
		return newCache(conf)
	})
}

func newCache(conf *service.ParsedConfig) (c *cache, err error) {
	c = &cache{}
	if c.prefix, err = conf.FieldString(fieldPrefix); err != nil {
		return nil, err
	}
	if conf.Contains(fieldDefaultTTL) {
		if c.defaultTTL, err = conf.FieldDuration(fieldDefaultTTL); err != nil || c.defaultTTL < 0 {
			return nil, fmt.Errorf("%s: must be a duration such as 1h, and not negative", fieldDefaultTTL)
		}
	}
	if c.client, err = newClient(conf); err != nil {
		return nil, err
	}
	return c, nil
}

// newClient's clients honour their context's deadline, which go-redis ignores
// by default, so that checkpoint_write_timeout bounds a write.
func newClient(conf *service.ParsedConfig) (redis.UniversalClient, error) {
	list, urlErr := conf.FieldString(fieldURL)
	kind, kindErr := conf.FieldString(fieldKind)
	master, masterErr := conf.FieldString(fieldMaster)
	tlsConfig, useTLS, tlsErr := conf.FieldTLSToggled(fieldTLS)
	if err := errors.Join(urlErr, kindErr, masterErr, tlsErr); err != nil {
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
		return redis.NewClient(o), nil
	case kindCluster:
		o, err := redis.ParseClusterURL(first)
		if err != nil {
			return nil, errURL
		}
		o.Addrs = append(o.Addrs, addrs[1:]...)
		o.TLSConfig, o.ContextTimeoutEnabled = cmp.Or(tlsConfig, anyHost(o.TLSConfig)), true
		o.ConnMaxIdleTime = cmp.Or(o.ConnMaxIdleTime, maxIdleTime)
		return redis.NewClusterClient(o), nil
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
		return redis.NewFailoverClient(o), nil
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
var nextURL = regexp.MustCompile(`,\s*(rediss?://)`)

// splitURLs gives the first URL of a list, and the address of each.
func splitURLs(list string) (first string, addrs []string, err error) {
	urls := strings.Split(nextURL.ReplaceAllString(strings.TrimSpace(list), "\n$1"), "\n")
	for _, text := range urls {
		// An @ past the host means that the host is really part of the login.
		u, err := url.Parse(text)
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
