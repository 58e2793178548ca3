package redpanda

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sasl"
	mskiam "github.com/twmb/franz-go/pkg/sasl/aws"

	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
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

	renewEarly    = 5 * time.Minute  // so that credentials do not expire between our signature and the broker's check
	retrieveLimit = 30 * time.Second // franz-go asks with no deadline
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

// mskLogin is the checked aws block.
type mskLogin struct {
	region, endpoint, profile string
	id, secret, token         string
	fromEC2                   bool
	role, externalID          string
}

func parseMSK(conf *service.ParsedConfig) (sasl.Mechanism, error) {
	block, keys := &reader{conf: conf.Namespace(fieldAWS)}, &reader{conf: conf.Namespace(fieldAWS, fieldCredentials)}
	text := func(r *reader, field string) string { return read(r, field, r.conf.FieldString) }
	l := mskLogin{
		region: text(block, fieldRegion), endpoint: text(block, fieldEndpoint), profile: text(keys, fieldProfile),
		id: text(keys, fieldID), secret: text(keys, fieldSecret), token: text(keys, fieldToken),
		fromEC2: read(keys, fieldFromEC2, keys.conf.FieldBool), role: text(keys, fieldRole), externalID: text(keys, fieldExternalID),
	}
	if err := errors.Join(append(block.faults, keys.faults...)...); err != nil {
		return nil, err
	}
	switch {
	case l.id == "" && (l.secret != "" || l.token != ""):
		return nil, errors.New("aws.credentials.id is required beside secret or token")
	case l.id != "" && l.secret == "":
		return nil, errors.New("aws.credentials.secret is required beside id")
	case l.id != "" && l.fromEC2:
		return nil, errors.New("aws.credentials has both id and from_ec2_role: keep one")
	case l.role == "" && l.externalID != "":
		return nil, errors.New("aws.credentials.role is required beside role_external_id")
	}
	return l.mechanism(), nil
}

// mechanism reads nothing until the first login, so that lint needs no AWS set-up.
func (l mskLogin) mechanism() sasl.Mechanism {
	provider := sync.OnceValues(l.provider)
	return mskiam.ManagedStreamingIAM(func(ctx context.Context) (mskiam.Auth, error) {
		source, err := provider()
		if err != nil {
			return mskiam.Auth{}, connection.AWSError(err)
		}
		ctx, cancel := context.WithTimeout(ctx, retrieveLimit)
		defer cancel()
		keys, err := source.Retrieve(ctx)
		if err != nil {
			return mskiam.Auth{}, connection.AWSError(err)
		}
		return mskiam.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken}, nil
	})
}

func (l mskLogin) provider() (aws.CredentialsProvider, error) {
	early := func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewEarly }
	load := []func(*awsconfig.LoadOptions) error{
		awsconfig.WithRegion(l.region), awsconfig.WithDefaultRegion("us-east-1"), awsconfig.WithBaseEndpoint(l.endpoint),
		awsconfig.WithSharedConfigProfile(l.profile), awsconfig.WithCredentialsCacheOptions(early),
	}
	if l.id != "" {
		load = append(load, awsconfig.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(l.id, l.secret, l.token)))
	} else if l.fromEC2 {
		load = append(load, awsconfig.WithCredentialsProvider(ec2rolecreds.New()))
	}
	cfg, err := awsconfig.LoadDefaultConfig(context.Background(), load...)
	if err != nil || l.role == "" {
		return cfg.Credentials, err
	}
	return aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), l.role, func(o *stscreds.AssumeRoleOptions) {
		if l.externalID != "" {
			o.ExternalID = &l.externalID
		}
	}), early), nil
}
