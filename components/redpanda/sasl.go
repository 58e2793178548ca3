package redpanda

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

const (
	fieldSASL       = "sasl"
	fieldMechanism  = "mechanism"
	fieldUsername   = "username"
	fieldPassword   = "password"
	fieldToken      = "token"
	fieldExtensions = "extensions"

	saslNone     = "none"
	saslPlain    = "PLAIN"
	saslScram256 = "SCRAM-SHA-256"
	saslScram512 = "SCRAM-SHA-512"
	saslOAuth    = "OAUTHBEARER"
	saslMSK      = "AWS_MSK_IAM"
)

// What an extension may hold, since the message that carries it has no escapes.
var (
	extensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionValue = regexp.MustCompile(`^[ -~\t\r\n]*$`)
)

func saslField() *service.ConfigField {
	return service.NewObjectListField(fieldSASL,
		service.NewStringEnumField(fieldMechanism, saslNone, saslPlain, saslScram256, saslScram512, saslOAuth, saslMSK).
			Description("The SASL mechanism. `none` leaves the entry out."),
		service.NewStringField(fieldUsername).Description("For PLAIN and SCRAM.").Default(""),
		connection.PasswordField(fieldPassword).Description("For PLAIN and SCRAM."),
		service.NewStringField(fieldToken).Description("For OAUTHBEARER.").Default("").Secret(),
		service.NewStringMapField(fieldExtensions).Description("For OAUTHBEARER: names and values to send with the token.").Default(map[string]any{}),
		awsField(),
	).Description("Ways to log in. The first that the broker supports is used.").Default([]any{}).Advanced()
}

func parseSASL(conf *service.ParsedConfig) ([]sasl.Mechanism, error) {
	entries, err := conf.FieldObjectList(fieldSASL)
	if err != nil {
		return nil, err
	}
	var mechanisms []sasl.Mechanism
	for i, entry := range entries {
		mechanism, err := parseMechanism(entry)
		if err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", fieldSASL, i, err)
		}
		if mechanism != nil {
			mechanisms = append(mechanisms, mechanism)
		}
	}
	return mechanisms, nil
}

func parseMechanism(conf *service.ParsedConfig) (sasl.Mechanism, error) {
	name, nameErr := conf.FieldString(fieldMechanism)
	user, userErr := conf.FieldString(fieldUsername)
	password, passwordErr := conf.FieldString(fieldPassword)
	token, tokenErr := conf.FieldString(fieldToken)
	extensions, extensionsErr := conf.FieldStringMap(fieldExtensions)
	if err := errors.Join(nameErr, userErr, passwordErr, tokenErr, extensionsErr); err != nil {
		return nil, err
	}

	var mechanism sasl.Mechanism
	switch name {
	case saslNone:
		return nil, nil
	case saslOAuth:
		if token == "" {
			return nil, fmt.Errorf("%s needs a %s", name, fieldToken)
		}
		for name, value := range extensions {
			if !extensionName.MatchString(name) || name == "auth" || !extensionValue.MatchString(value) {
				return nil, fmt.Errorf("%s: %q must be a name of letters, other than auth, with a value of printable ASCII", fieldExtensions, name)
			}
		}
		return oauth.Auth{Token: token, Extensions: extensions}.AsMechanism(), nil
	case saslMSK:
		return parseMSK(conf)
	case saslPlain:
		mechanism = plain.Auth{User: user, Pass: password}.AsMechanism()
	case saslScram256:
		mechanism = scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case saslScram512:
		mechanism = scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	default:
		return nil, fmt.Errorf("%s %q is not one of %s, %s, %s, %s and %s", fieldMechanism, name, saslPlain, saslScram256, saslScram512, saslOAuth, saslMSK)
	}
	if user == "" || password == "" {
		return nil, fmt.Errorf("%s needs a %s and a %s", name, fieldUsername, fieldPassword)
	}
	return mechanism, nil
}
