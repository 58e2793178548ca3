// Package connection turns the fields that say how to reach and log in to
// MongoDB into a client. Its errors name a cause and a cure and hold no secret.
// What is read or written through the client belongs to its callers.
package connection

import (
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
)

const (
	fieldURL      = "url"
	fieldUsername = "username"
	fieldPassword = "password"
	fieldAppName  = "app_name"

	defaultAppName = "benthos"
)

// LoginFields declares url, username and password.
func LoginFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField(fieldURL).
			Description("The MongoDB connection string. Every option of the Go driver works in it, TLS and read preference included, and any other is warned of. Percent-encode any of `@ : / %` in a user name or password given here.").
			Example("mongodb://localhost:27017/?replicaSet=rs0").
			Secret(),
		service.NewStringField(fieldUsername).
			Description("The user to log in as, in place of any in `url`. The `authSource` and `authMechanism` of `url` apply.").
			Default(""),
		PasswordField(fieldPassword).
			Description("The user's password, in place of any in `url`. It needs no escaping."),
	}
}

// Fields declares LoginFields, app_name and aws.
func Fields() []*service.ConfigField {
	return append(LoginFields(),
		service.NewStringField(fieldAppName).
			Description("The name that the server's log and `currentOp` show for this client. An `appName` in `url` takes the place of the default.").
			Default(defaultAppName).
			Advanced(),
		awsField(),
	)
}

// Config is a validated way to reach a deployment.
type Config struct {
	url            *connectionString
	appName        string
	readPreference *readpref.ReadPref
	aws            *awsLogin // nil unless aws.enabled
	log            *service.Logger
}

// Parse reads Fields or LoginFields. It uses no network, so every error is a
// fault of the configuration.
func Parse(conf *service.ParsedConfig) (Config, error) {
	var raw, username, password string
	appName := defaultAppName
	err := readStrings(conf, map[string]*string{
		fieldURL: &raw, fieldUsername: &username, fieldPassword: &password, fieldAppName: &appName,
	})
	if err != nil {
		return Config{}, err
	}

	c := Config{appName: appName, log: conf.Resources().Logger()}
	if c.url, err = splitURL(raw); err != nil {
		return Config{}, fmt.Errorf("%s: %w", fieldURL, err)
	}
	if c.aws, err = parseAWS(conf); err != nil {
		return Config{}, err
	}
	if err = c.url.logInAs(username, password, c.aws != nil); err != nil {
		return Config{}, err
	}

	var opts *options.ClientOptions
	if opts, err = c.url.validate(); err != nil {
		return Config{}, fmt.Errorf("%s: %w", fieldURL, err)
	}
	c.readPreference = opts.ReadPreference
	if opts.AppName != nil && appName == defaultAppName {
		c.appName = *opts.AppName
	}
	for _, warning := range c.Warnings() {
		conf.Resources().Logger().Warn(warning)
	}
	return c, nil
}

// ReadPreference is the URL's, or primary.
func (c Config) ReadPreference() *readpref.ReadPref {
	if c.readPreference == nil {
		return readpref.Primary()
	}
	return c.readPreference
}

// OnPrimary is c with the URL's read preference set aside.
func (c Config) OnPrimary() Config {
	c.readPreference = nil
	return c
}

// Hosts is the part of the URL that may be shown.
func (c Config) Hosts() string { return c.url.hosts }

// readStrings fills each target whose field the spec declares.
func readStrings(conf *service.ParsedConfig, targets map[string]*string) error {
	for name, target := range targets {
		if !conf.Contains(name) {
			continue
		}
		value, err := conf.FieldString(name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		*target = value
	}
	return nil
}

// Warn writes to the log of the component that is configured.
func (c Config) Warn(message string) { c.log.Warn(message) }
