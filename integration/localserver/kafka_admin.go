package localserver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaAdmin manages the topics of a broker, real or fake. Kafka's controller
// answers before the broker has heard of a change, so these methods wait for that too.
type KafkaAdmin struct{ *kadm.Client }

// NewKafkaAdmin returns a client that keeps metadata as briefly as it can. The caller closes it.
func NewKafkaAdmin(opts ...kgo.Opt) (KafkaAdmin, error) {
	client, err := kadm.NewOptClient(append(opts, kgo.MetadataMinAge(10*time.Millisecond))...)
	return KafkaAdmin{client}, err
}

// AddTopic creates a topic, and waits until it takes records.
func (a KafkaAdmin) AddTopic(ctx context.Context, topic string, partitions int32, configs map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	values := map[string]*string{}
	for name, value := range configs {
		values[name] = &value
	}
	if _, err := a.CreateTopic(ctx, partitions, 1, values, topic); err != nil {
		return fmt.Errorf("creating topic %s: %w", topic, err)
	}
	return retry(ctx, "waiting for topic "+topic, func() error {
		_, err := a.Written(ctx, topic)
		return err
	})
}

// RemoveTopic deletes a topic, and waits until it is gone.
func (a KafkaAdmin) RemoveTopic(ctx context.Context, topic string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if _, err := a.DeleteTopic(ctx, topic); err != nil {
		return fmt.Errorf("deleting topic %s: %w", topic, err)
	}
	return retry(ctx, "deleting topic "+topic, func() error {
		topics, err := a.ListTopics(ctx, topic)
		if err == nil && !errors.Is(topics[topic].Err, kerr.UnknownTopicOrPartition) {
			return errors.New("the broker still has it")
		}
		return err
	})
}

// Written returns how many records a topic has ever taken: the sum of its end offsets.
func (a KafkaAdmin) Written(ctx context.Context, topic string) (records int64, err error) {
	ends, err := a.ListEndOffsets(ctx, topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return 0, err
	}
	ends.Each(func(end kadm.ListedOffset) { records += end.Offset })
	return records, nil
}
