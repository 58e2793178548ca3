package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"gopkg.in/yaml.v3"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

const (
	timesDebezium = 3
	kafkaExample  = "config/examples/kafka.yaml"
	partitions    = 3
)

// kafka is the comparison with Debezium, into one real broker, in thousands of documents a second.
func (b *bench) kafka(ctx context.Context) error {
	broker, err := localserver.StartKafka(ctx, localserver.KafkaOptions{FullSpeed: true})
	if err != nil {
		return err
	}
	defer broker.Close()
	ours, err := b.exampleInto(broker)
	if err != nil {
		return err
	}
	peer, err := b.startDebezium(ctx, broker)
	if err != nil {
		return err
	}
	defer peer.Close()

	table("Into Kafka "+localserver.KafkaVersion, "mongocdc", "Debezium "+localserver.DebeziumVersion, "Times Debezium (target)",
		"Peak memory, mongocdc", "Debezium", "CPU µs a document, mongocdc", "Debezium")
	return b.dataset("kafka", standardDocuments, standardSize).works(ctx, func(w work) error {
		// This run does not count. It has both JVMs compile the code that the work needs.
		if _, err := peer.run(ctx, w); err != nil {
			return err
		}
		results, err := b.race(ctx, w, ours, peer.run)
		if err != nil {
			return err
		}
		us, them := results[0], results[1]
		times := us.rate / them.rate
		row(w.name, thousands(us.rate), thousands(them.rate),
			b.judge(times >= timesDebezium, w.name+", times Debezium", fmt.Sprintf("%.2f (%v)", times, timesDebezium)),
			b.judge(us.peakMB < mostMB, w.name+" into Kafka, memory", megabytes(us.peakMB)), megabytes(them.peakMB),
			fmt.Sprintf("%.1f", us.cores/us.rate*1e6), fmt.Sprintf("%.1f", them.cores/them.rate*1e6))
		return nil
	})
}

// exampleInto is the input with default settings, and the processors and output of the shipped example.
func (b *bench) exampleInto(broker *localserver.Kafka) (contender, error) {
	text, err := os.ReadFile(kafkaExample)
	if err != nil {
		return nil, fmt.Errorf("run the benchmark from the root of the repository: %w", err)
	}
	var example struct {
		Input  struct{ Processors any }
		Output any
	}
	if err := yaml.Unmarshal(text, &example); err != nil {
		return nil, err
	}
	processors, processorsErr := json.Marshal(example.Input.Processors)
	output, outputErr := json.Marshal(example.Output)
	if err := errors.Join(processorsErr, outputErr, os.Setenv("KAFKA_BROKERS", broker.Address())); err != nil {
		return nil, err
	}
	return func(ctx context.Context, w work) (report, error) {
		return fillTopic(ctx, broker, namespace(w), w.messages, func() (writer, error) {
			p, err := b.startWithOutput(w, "ours", fmt.Sprintf("%s, processors: %s", b.ourInput(w), processors), string(output))
			if err != nil {
				return writer{}, err
			}
			return writer{p.PID(), func() error {
				defer p.Kill()
				_, err := p.now() // which also completes its profile
				return err
			}}, nil
		})
	}, nil
}

func namespace(w work) string { return w.db.Name() + "." + w.collection(0).Name() }

// writer is a process that writes to a topic until stop is called.
type writer struct {
	pid  int
	stop func() error
}

// fillTopic has a writer put so many documents into a new topic. It judges every
// writer alike, by what the broker holds.
func fillTopic(ctx context.Context, broker *localserver.Kafka, topic string, documents int, start func() (writer, error)) (report, error) {
	if err := broker.Admin.AddTopic(ctx, topic, partitions, map[string]string{"cleanup.policy": "compact"}); err != nil {
		return report{}, err
	}
	w, err := start()
	if err != nil {
		return report{}, err
	}
	r, err := timeTopic(ctx, broker, topic, int64(documents), w.pid)
	if err := errors.Join(err, w.stop()); err != nil {
		return report{}, err
	}
	return r, errors.Join(checkTopic(ctx, broker, topic, int64(documents)), broker.Admin.RemoveTopic(ctx, topic))
}

// timeTopic measures from a topic's first records to its last, and so leaves out the writer's start.
func timeTopic(ctx context.Context, broker *localserver.Kafka, topic string, records int64, pid int) (report, error) {
	await := func(least int64) (written int64, err error) {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
		defer cancel()
		for written < least {
			time.Sleep(20 * time.Millisecond)
			now, err := broker.Admin.Written(ctx, topic)
			if err != nil {
				return 0, fmt.Errorf("topic %s has %d records of %d: %w", topic, written, records, err)
			}
			written = now
		}
		return written, nil
	}
	first, err := await(1)
	if err != nil {
		return report{}, err
	}
	began, cpu := time.Now(), cpuTime(pid)
	last, err := await(records)
	return report{Messages: last - first, Elapsed: time.Since(began), CPU: cpuTime(pid) - cpu, PeakMB: peakMB(pid)}, err
}

// checkTopic fails a run that wrote more than its work, or whose records are not whole documents.
func checkTopic(ctx context.Context, broker *localserver.Kafka, topic string, records int64) error {
	written, err := broker.Admin.Written(ctx, topic)
	if err != nil {
		return err
	}
	if written != records {
		return fmt.Errorf("topic %s has %d records, not %d", topic, written, records)
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(broker.Address()), kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer consumer.Close()
	sample := consumer.PollFetches(ctx)
	for _, r := range sample.Records() {
		if len(r.Key) == 0 || !bytes.Contains(r.Value, []byte("@example.com")) {
			return fmt.Errorf("a record of topic %s lacks its key or its document: %s = %s", topic, r.Key, r.Value)
		}
	}
	return sample.Err()
}
