package redpanda

import (
	"context"
	"errors"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sasl"
	mskiam "github.com/twmb/franz-go/pkg/sasl/aws"

	"github.com/mongocdc/mongocdc/internal/awskeys"
)

const (
	fieldAWS         = "aws"
	fieldRegion      = "region"
	fieldEndpoint    = "endpoint"
	fieldCredentials = "credentials"
	fieldProfile     = "profile"
	fieldID          = "id"
	fieldSecret      = "secret"
	fieldFromEC2     = "from_ec2_role"
	fieldRole        = "role"
	fieldExternalID  = "role_external_id"
)

func awsField() *service.ConfigField {
	text := func(name, description string) *service.ConfigField {
		return service.NewStringField(name).Description(description).Default("")
	}
	return service.NewObjectField(fieldAWS,
		text(fieldRegion, "The region of the STS endpoint. When empty: the ambient region, or else `us-east-1`."),
		text(fieldEndpoint, "The URL of STS, in place of the region's."),
		service.NewObjectField(fieldCredentials,
			text(fieldProfile, "A profile of the shared AWS files."),
			text(fieldID, "An access key id."),
			text(fieldSecret, "The secret key of `id`.").Secret(),
			text(fieldToken, "The session token of `id`, if it is a temporary key.").Secret(),
			service.NewBoolField(fieldFromEC2).Description("Whether to use the role of the EC2 instance, whatever the environment holds.").Default(false),
			text(fieldRole, "The ARN of a role to assume with these credentials. Sessions are renewed as they expire."),
			text(fieldExternalID, "The external id that the trust policy of `role` asks for."),
		).Description("Who logs in. By default, the ambient credential chain says."),
	).Description("For `AWS_MSK_IAM`. A login is signed for the region in the broker's name, or else for that of `AWS_REGION`.")
}

func parseMSK(conf *service.ParsedConfig) (sasl.Mechanism, error) {
	block, keys := &reader{conf: conf.Namespace(fieldAWS)}, &reader{conf: conf.Namespace(fieldAWS, fieldCredentials)}
	text := func(r *reader, field string) string { return read(r, field, r.conf.FieldString) }
	who := awskeys.Identity{
		Region: text(block, fieldRegion), Endpoint: text(block, fieldEndpoint), Profile: text(keys, fieldProfile),
		ID: text(keys, fieldID), Secret: text(keys, fieldSecret), Token: text(keys, fieldToken),
		FromEC2: read(keys, fieldFromEC2, keys.conf.FieldBool),
	}
	role := awskeys.Role{ARN: text(keys, fieldRole), ExternalID: text(keys, fieldExternalID)}
	if err := errors.Join(append(block.faults, keys.faults...)...); err != nil {
		return nil, err
	}
	switch {
	case who.ID == "" && (who.Secret != "" || who.Token != ""):
		return nil, errors.New("aws.credentials.id is required beside secret or token")
	case who.ID != "" && who.Secret == "":
		return nil, errors.New("aws.credentials.secret is required beside id")
	case who.ID != "" && who.FromEC2:
		return nil, errors.New("aws.credentials has both id and from_ec2_role: keep one")
	case role.ARN == "" && role.ExternalID != "":
		return nil, errors.New("aws.credentials.role is required beside role_external_id")
	case role.ARN != "":
		who.Roles = []awskeys.Role{role}
	}
	return mskMechanism(who), nil
}

// mskMechanism reads nothing until the first login, so that lint needs no AWS set-up.
func mskMechanism(who awskeys.Identity) sasl.Mechanism {
	open := sync.OnceValues(func() (awskeys.Source, error) { return who.Open(context.Background()) })
	return mskiam.ManagedStreamingIAM(func(ctx context.Context) (mskiam.Auth, error) {
		source, err := open()
		if err != nil {
			return mskiam.Auth{}, err
		}
		keys, err := source.Retrieve(ctx)
		return mskiam.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken}, err
	})
}
