package connection

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const (
	awsMechanism = "MONGODB-AWS"

	renewEarly     = 5 * time.Minute  // so that credentials do not expire between our signature and the server's check
	chainedSession = time.Hour        // the most that STS grants to a role assumed by a role
	retrieveLimit  = 30 * time.Second // the driver asks with no deadline
	askAgain       = time.Second      // the least that credentials last in the driver's eyes
)

type role struct{ arn, externalID string }

// awsLogin is the validated aws block.
type awsLogin struct {
	region            string
	id, secret, token string
	session           time.Duration
	roles             []role
	log               *service.Logger
}

// credential fetches the first credentials, so that a fault is reported as
// AWS's and not as a failed login, and gives the driver a way to renew them.
func (a *awsLogin) credential(ctx context.Context) (options.Credential, error) {
	early := func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewEarly }
	load := []func(*config.LoadOptions) error{
		config.WithRegion(a.region), config.WithDefaultRegion("us-east-1"), config.WithCredentialsCacheOptions(early),
	}
	if a.id != "" {
		load = append(load, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(a.id, a.secret, a.token)))
	}
	cfg, err := config.LoadDefaultConfig(ctx, load...)
	if err != nil {
		return options.Credential{}, AWSError(err)
	}
	session := a.session
	for _, r := range a.roles {
		assume := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), r.arn, func(o *stscreds.AssumeRoleOptions) {
			o.Duration = session
			if r.externalID != "" {
				o.ExternalID = &r.externalID
			}
		})
		cfg.Credentials = aws.NewCredentialsCache(assume, early)
		session = min(session, chainedSession)
	}

	provider := &awsProvider{source: cfg.Credentials, log: a.log}
	if err := provider.renew(ctx); err != nil {
		return options.Credential{}, err
	}
	return options.Credential{AuthMechanism: awsMechanism, AuthSource: "$external", AWSCredentialsProvider: provider}, nil
}

// awsProvider serves the driver, which asks whenever it opens a connection and
// the credentials it holds have expired.
type awsProvider struct {
	source aws.CredentialsProvider
	log    *service.Logger
	last   atomic.Pointer[aws.Credentials] // set before the driver first asks
}

func (p *awsProvider) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, retrieveLimit)
	defer cancel()
	fresh, err := p.source.Retrieve(ctx)
	if err != nil {
		return AWSError(err)
	}
	p.last.Store(&fresh)
	return nil
}

// Retrieve never fails and never returns expired credentials. The driver takes
// either as a cue to try the environment and the instance's role, and would log
// in as somebody else. The last credentials are good for renewEarly more, and
// after that the server refuses them.
func (p *awsProvider) Retrieve(ctx context.Context) (options.AWSCredentials, error) {
	if err := p.renew(ctx); err != nil {
		p.log.Errorf("Logging in with the previous AWS credentials: %v", err)
	}
	last := *p.last.Load()
	if soon := time.Now().Add(askAgain); last.Expires.Before(soon) {
		last.Expires = soon
	}
	return options.AWSCredentials(last), nil
}

// AWSError explains why the AWS SDK gave no credentials, without its secrets. Below
// its first line, STS's complaint about a signature quotes the request with its
// session token, and that of a credential_process quotes what the process printed.
func AWSError(err error) error {
	cause, _, _ := strings.Cut(err.Error(), "\n")
	if process := (*processcreds.ProviderError)(nil); errors.As(err, &process) {
		cause = "the credential_process of the AWS profile failed or printed no credentials"
	}
	return fmt.Errorf("aws: cannot get credentials: check the keys or the ambient credentials, "+
		"and that each role trusts the identity before it and its role_external_id: %s", cause)
}
