// Package awskeys gets AWS credentials, for the logins to MongoDB and to MSK.
package awskeys

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

const (
	// RenewEarly keeps credentials from expiring between our signature and the server's check.
	RenewEarly = 5 * time.Minute

	chainedSession = time.Hour        // the most that STS grants to a role assumed by a role
	retrieveLimit  = 30 * time.Second // the MongoDB driver and franz-go ask with no deadline
)

// Identity says who logs in. What is zero is left to the ambient credential chain.
type Identity struct {
	// Region and Endpoint are those of STS.
	Region, Endpoint  string
	Profile           string
	ID, Secret, Token string
	FromEC2           bool
	// Roles are assumed in turn, each for Session.
	Roles   []Role
	Session time.Duration
}

// Role is one to assume.
type Role struct{ ARN, ExternalID string }

// Source renews an identity's credentials as they expire.
type Source struct{ provider aws.CredentialsProvider }

// Open reads the environment and the shared AWS files.
func (id Identity) Open(ctx context.Context) (Source, error) {
	early := func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = RenewEarly }
	load := []func(*config.LoadOptions) error{
		config.WithRegion(id.Region), config.WithDefaultRegion("us-east-1"), config.WithBaseEndpoint(id.Endpoint),
		config.WithSharedConfigProfile(id.Profile), config.WithCredentialsCacheOptions(early),
	}
	if id.ID != "" {
		load = append(load, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(id.ID, id.Secret, id.Token)))
	} else if id.FromEC2 {
		load = append(load, config.WithCredentialsProvider(ec2rolecreds.New()))
	}
	cfg, err := config.LoadDefaultConfig(ctx, load...)
	if err != nil {
		return Source{}, explain(err)
	}
	session := id.Session
	for _, r := range id.Roles {
		assume := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), r.ARN, func(o *stscreds.AssumeRoleOptions) {
			o.Duration = session
			if r.ExternalID != "" {
				o.ExternalID = &r.ExternalID
			}
		})
		cfg.Credentials = aws.NewCredentialsCache(assume, early)
		session = min(session, chainedSession)
	}
	return Source{provider: cfg.Credentials}, nil
}

// Retrieve returns the present credentials. Its error holds no secret.
func (s Source) Retrieve(ctx context.Context) (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(ctx, retrieveLimit)
	defer cancel()
	keys, err := s.provider.Retrieve(ctx)
	if err != nil {
		return aws.Credentials{}, explain(err)
	}
	return keys, nil
}

// explain says why the AWS SDK gave no credentials, without its secrets. Below
// its first line, STS's complaint about a signature quotes the request with its
// session token, and that of a credential_process quotes what the process printed.
func explain(err error) error {
	cause, _, _ := strings.Cut(err.Error(), "\n")
	if process := (*processcreds.ProviderError)(nil); errors.As(err, &process) {
		cause = "the credential_process of the AWS profile failed or printed no credentials"
	}
	return fmt.Errorf("aws: cannot get credentials: check the keys or the ambient credentials, "+
		"and that each role trusts the identity before it and its role_external_id: %s", cause)
}
