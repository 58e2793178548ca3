package connection

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"

	"github.com/mongocdc/mongocdc/internal/lint"
)

// No error of this file quotes the URL: in a malformed one, any part may be a
// piece of a password.
var (
	errScheme    = errors.New(`must start with "mongodb://" or "mongodb+srv://"`)
	errUnescaped = errors.New("has an unescaped @, :, / or % in its user name, password or options: " +
		"percent-encode it (%40, %3A, %2F, %25), or use the username and password fields, which need no escaping")
	errMalformed = errors.New("is malformed: the form is mongodb://[user:password@]host[:port][,host...]/[database][?option=value&...], " +
		"with ports from 1 to 65535, and an authMechanism that the driver knows and that suits authSource")
	errSRVHosts = errors.New("mongodb+srv:// takes one host name and no port: use mongodb:// to list hosts")
)

// connectionString is a URL cut where the driver cuts it, with every part still
// percent-encoded. The login goes into the URL rather than beside it because
// the driver validates authMechanism against the URL's own user, and derives
// authSource from its path and DNS records.
type connectionString struct {
	scheme             string
	username, password string
	hosts              string
	path               string // empty, or from its "/" up to the "?"
	options            []string
}

func splitURL(raw string) (*connectionString, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(raw), "://")
	if scheme != connstring.SchemeMongoDB && scheme != connstring.SchemeMongoDBSRV {
		return nil, errScheme
	}
	u := &connectionString{scheme: scheme}
	if login, after, ok := strings.Cut(rest, "@"); ok {
		u.username, u.password, _ = strings.Cut(login, ":")
		if _, err := url.PathUnescape(login); err != nil || strings.ContainsAny(u.username+u.password, ":/") || hasOptions(login) {
			return nil, errUnescaped
		}
		rest = after
	}
	address, query, hasQuery := strings.Cut(rest, "?")
	u.hosts, u.path = address, ""
	if i := strings.IndexByte(address, '/'); i >= 0 {
		u.hosts, u.path = address[:i], address[i:]
	}
	u.options = strings.FieldsFunc(query, func(r rune) bool { return r == '&' || r == ';' })

	// The driver reads "user:pa@ss/word@host" as the host "ss", which it would
	// look up in DNS and name in errors. A second @ is innocent only in the
	// value of an option that the driver knows.
	if strings.Contains(address, "@") || slices.ContainsFunc(u.options, hasStrayAt) {
		return nil, errUnescaped
	}
	if hasQuery && u.path == "" {
		u.path = "/" // optional by the specification, but not to the driver
	}
	return u, nil
}

// hasOptions reports whether what precedes the first @ is no login, but a host
// and its options, as in "host:27017?appName=me@work".
func hasOptions(login string) bool {
	_, query, _ := strings.Cut(login, "?")
	first, _, _ := strings.Cut(query, "&")
	parsed, err := parseOption(first)
	return strings.Contains(first, "=") && err == nil && len(parsed.UnknownOptions) == 0
}

func hasStrayAt(option string) bool {
	if !strings.Contains(option, "@") {
		return false
	}
	parsed, err := parseOption(option)
	return err != nil || len(parsed.UnknownOptions) > 0
}

func parseOption(option string) (*connstring.ConnString, error) {
	return connstring.Parse("mongodb://user@host/?" + option)
}

// take removes the options with the given name and returns the last one's value.
func (u *connectionString) take(name string) (value string) {
	u.options = slices.DeleteFunc(slices.Clone(u.options), func(option string) bool {
		key, v, _ := strings.Cut(option, "=")
		if !strings.EqualFold(key, name) {
			return false
		}
		value = v
		return true
	})
	return value
}

// logInAs puts the username and password fields into the URL, or for AWS makes
// sure that it asks for no other login.
func (u *connectionString) logInAs(username, password string, aws bool) error {
	if username != "" {
		u.username = escape(username)
	}
	if password != "" {
		u.password = escape(password)
	}
	if !aws {
		if u.username == "" && u.password != "" {
			return errors.New("username: is required beside a password")
		}
		return nil
	}
	if u.username != "" || u.password != "" || u.take("authMechanismProperties") != "" {
		return errors.New("aws.enabled: cannot be used beside username, password or credentials in url: remove them, or turn aws off")
	}
	if m := u.take("authMechanism"); m != "" && !strings.EqualFold(m, awsMechanism) {
		return errors.New("aws.enabled: logs in with " + awsMechanism + ", but url names another authMechanism: remove it")
	}
	return nil
}

func escape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

// reveal is the URL for the driver, secrets included.
func (u *connectionString) reveal() string {
	login := u.username
	if u.password != "" {
		login += ":" + u.password
	}
	if login != "" {
		login += "@"
	}
	s := u.scheme + "://" + login + u.hosts + u.path
	if len(u.options) > 0 {
		s += "?" + strings.Join(u.options, "&")
	}
	return s
}

// validate has the driver check the URL. The driver resolves mongodb+srv while
// it parses, so such a URL is checked as the plain one it stands for.
func (u connectionString) validate() (*options.ClientOptions, error) {
	if u.scheme == connstring.SchemeMongoDBSRV {
		if strings.ContainsAny(u.hosts, ",:") {
			return nil, errSRVHosts
		}
		u.scheme = connstring.SchemeMongoDB
		u.take("srvMaxHosts")
		u.take("srvServiceName")
	}
	opts := options.Client().ApplyURI(u.reveal())
	switch err := opts.Validate(); {
	case err == nil:
		return opts, nil
	case errors.Is(err, connstring.ErrInvalidOption):
		return nil, u.invalidOption()
	case errors.Is(err, connstring.ErrInvalidPercentEncoding):
		return nil, errUnescaped
	case errors.Is(err, connstring.ErrInvalidConnString):
		return nil, errMalformed
	case strings.HasPrefix(err.Error(), "failed to read the TLS"): // the driver has no type for it
		return nil, fmt.Errorf("%w: %w", err, lint.ErrFile)
	default:
		return nil, err // about options that conflict, or a TLS file: it quotes no secret
	}
}

// invalidOption names the option at fault if the driver knows it: any other
// name may be the tail of a password with a & in it.
func (u *connectionString) invalidOption() error {
	for _, option := range u.options {
		if _, err := parseOption(option); !errors.Is(err, connstring.ErrInvalidOption) {
			continue
		}
		name, _, _ := strings.Cut(option, "=")
		empty, err := parseOption(name + "=")
		if _, badName := url.QueryUnescape(name); name != "" && badName == nil && (err != nil || len(empty.UnknownOptions) == 0) {
			return fmt.Errorf("the option %s has a value that the driver refuses: check it, and percent-encode any & ; or %% in it", name)
		}
	}
	return errors.New("has options that conflict, or one that is not name=value: check them, and percent-encode any & ; or % in a value")
}
