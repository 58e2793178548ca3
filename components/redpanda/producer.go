package redpanda

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// producer is a franz-go client that is replaced when a topic is deleted, since
// a client never adopts the topic's new ID.
//
// Purging the topic from the client would not do. Concurrent writes would each
// purge it, and every purge restarts its sequence numbers, so that the broker may
// discard new records as duplicates. A new client has a new producer ID.
type producer struct {
	opts []kgo.Opt

	mu sync.Mutex
	// current is made on first use, because Benthos does not close an output
	// whose pipeline fails to start.
	current *client
}

// client is closed by the last of its users. Being current counts as one.
type client struct {
	*kgo.Client
	users int // guarded by producer.mu
}

func (p *producer) ping(ctx context.Context) error {
	c, err := p.acquire()
	if err != nil {
		return err
	}
	defer p.release(c)
	return c.Ping(ctx)
}

// produce returns a result for each record, in any order.
func (p *producer) produce(ctx context.Context, records []*kgo.Record) (results kgo.ProduceResults) {
	c, err := p.acquire()
	if err != nil {
		for _, r := range records {
			results = append(results, kgo.ProduceResult{Record: r, Err: err})
		}
		return results
	}
	defer p.release(c)
	results = c.ProduceSync(ctx, records...)
	for _, result := range results {
		if topicDeleted(result.Err) {
			p.retire(c)
			break
		}
	}
	return results
}

func topicDeleted(err error) bool { return errors.Is(err, kerr.UnknownTopicID) }

func (p *producer) acquire() (*client, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		fresh, err := kgo.NewClient(p.opts...)
		if err != nil {
			return nil, err
		}
		p.current = &client{Client: fresh, users: 1}
	}
	p.current.users++
	return p.current, nil
}

func (p *producer) release(c *client) {
	p.mu.Lock()
	c.users--
	unused := c.users == 0
	p.mu.Unlock()
	if unused {
		c.Close()
	}
}

// retire gives c no more writes. Those under way finish on it.
func (p *producer) retire(c *client) {
	p.mu.Lock()
	wasCurrent := p.current == c
	if wasCurrent {
		p.current = nil
	}
	p.mu.Unlock()
	if wasCurrent {
		p.release(c)
	}
}

func (p *producer) close() {
	p.mu.Lock()
	c := p.current
	p.mu.Unlock()
	if c != nil {
		p.retire(c)
	}
}
