package connection

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/awskeys"
)

const (
	awsMechanism = "MONGODB-AWS"
	askAgain     = time.Second // the least that credentials last in the driver's eyes
)

// awsLogin is the validated aws block.
type awsLogin struct {
	awskeys.Identity
	log *service.Logger
}

// credential fetches the first credentials, so that a fault is reported as
// AWS's and not as a failed login, and gives the driver a way to renew them.
func (a *awsLogin) credential(ctx context.Context) (options.Credential, error) {
	source, err := a.Open(ctx)
	if err != nil {
		return options.Credential{}, err
	}
	provider := &awsProvider{source: source, log: a.log}
	if err := provider.renew(ctx); err != nil {
		return options.Credential{}, err
	}
	return options.Credential{AuthMechanism: awsMechanism, AuthSource: "$external", AWSCredentialsProvider: provider}, nil
}

// awsProvider serves the driver, which asks whenever it opens a connection and
// the credentials it holds have expired.
type awsProvider struct {
	source awskeys.Source
	log    *service.Logger
	last   atomic.Pointer[aws.Credentials] // set before the driver first asks
}

func (p *awsProvider) renew(ctx context.Context) error {
	fresh, err := p.source.Retrieve(ctx)
	if err != nil {
		return err
	}
	p.last.Store(&fresh)
	return nil
}

// Retrieve never fails and never returns expired credentials. The driver takes
// either as a cue to try the environment and the instance's role, and would log
// in as somebody else. The last credentials are good for awskeys.RenewEarly more, and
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
