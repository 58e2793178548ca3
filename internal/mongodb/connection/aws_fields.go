package connection

import (
	"errors"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/awskeys"
)

const (
	fieldAWS             = "aws"
	fieldEnabled         = "enabled"
	fieldRegion          = "region"
	fieldSessionDuration = "session_duration"
	fieldID              = "id"
	fieldSecret          = "secret"
	fieldToken           = "token"
	fieldRole            = "role"
	fieldExternalID      = "role_external_id"
	fieldRoles           = "roles"

	// The bounds that STS puts on a session.
	shortestSession = 15 * time.Minute
	longestSession  = 12 * time.Hour
)

func awsField() *service.ConfigField {
	text := func(name, description string) *service.ConfigField {
		return service.NewStringField(name).Description(description).Default("")
	}
	externalID := func() *service.ConfigField {
		return text(fieldExternalID, "The external id that the trust policy of `role` asks for.")
	}
	return service.NewObjectField(fieldAWS,
		service.NewBoolField(fieldEnabled).Description("Whether to log in with `MONGODB-AWS`.").Default(false),
		text(fieldRegion, "The region of the STS endpoint. When empty: the ambient region, or else `us-east-1`."),
		service.NewDurationField(fieldSessionDuration).
			Description("How long the session of an assumed role lasts, from `15m` to `12h`. AWS caps each role of a chain but the first at `1h`. Sessions are renewed as they expire.").
			Default("1h"),
		text(fieldID, "An access key id. When empty, the ambient credential chain is used."),
		text(fieldSecret, "The secret key of `id`.").Secret(),
		text(fieldToken, "The session token of `id`, if it is a temporary key.").Secret(),
		text(fieldRole, "The ARN of a role to assume. Refused beside `roles`."),
		externalID(),
		service.NewObjectListField(fieldRoles, text(fieldRole, "The ARN of the role."), externalID()).
			Description("Roles to assume in order, each with the credentials of the one before.").
			Default([]any{}),
	).Description("AWS IAM authentication. Refused beside `username`, `password` or credentials in `url`.").Advanced()
}

// parseAWS returns nil unless the block is present and enabled.
func parseAWS(conf *service.ParsedConfig) (*awsLogin, error) {
	if !conf.Contains(fieldAWS) {
		return nil, nil
	}
	conf = conf.Namespace(fieldAWS)
	if enabled, err := conf.FieldBool(fieldEnabled); err != nil || !enabled {
		return nil, err
	}
	login := &awsLogin{log: conf.Resources().Logger()}
	if err := login.parse(conf); err != nil {
		return nil, fmt.Errorf("%s.%w", fieldAWS, err)
	}
	return login, nil
}

// parse's errors start with the name of a field of the block.
func (a *awsLogin) parse(conf *service.ParsedConfig) error {
	var single awskeys.Role
	err := readStrings(conf, map[string]*string{
		fieldRegion: &a.Region, fieldID: &a.ID, fieldSecret: &a.Secret, fieldToken: &a.Token,
		fieldRole: &single.ARN, fieldExternalID: &single.ExternalID,
	})
	if err != nil {
		return err
	}
	if a.Session, err = conf.FieldDuration(fieldSessionDuration); err != nil {
		return fmt.Errorf("%s: %w", fieldSessionDuration, err)
	}
	if a.Roles, err = parseRoles(conf); err != nil {
		return err
	}

	switch {
	case a.ID == "" && (a.Secret != "" || a.Token != ""):
		return errors.New("id: is required beside secret or token")
	case a.ID != "" && a.Secret == "":
		return errors.New("secret: is required beside id")
	case single.ARN != "" && len(a.Roles) > 0:
		return errors.New("role: cannot be used beside roles: move it into that list")
	case single.ARN == "" && single.ExternalID != "":
		return errors.New("role_external_id: has no role beside it: set role, or move it into an entry of roles")
	case single.ARN != "":
		a.Roles = []awskeys.Role{single}
	}
	if len(a.Roles) > 0 && (a.Session < shortestSession || a.Session > longestSession) {
		return fmt.Errorf("session_duration: is %s, but STS grants from 15m to 12h", a.Session)
	}
	return nil
}

func parseRoles(conf *service.ParsedConfig) ([]awskeys.Role, error) {
	entries, err := conf.FieldObjectList(fieldRoles)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", fieldRoles, err)
	}
	roles := make([]awskeys.Role, len(entries))
	for i, entry := range entries {
		r := &roles[i]
		if err := readStrings(entry, map[string]*string{fieldRole: &r.ARN, fieldExternalID: &r.ExternalID}); err != nil {
			return nil, fmt.Errorf("%s[%d].%w", fieldRoles, i, err)
		}
		if r.ARN == "" {
			return nil, fmt.Errorf("%s[%d].%s: is required", fieldRoles, i, fieldRole)
		}
	}
	return roles, nil
}
