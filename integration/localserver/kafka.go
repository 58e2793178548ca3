package localserver

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaVersion is that of the broker and of Kafka Connect.
const KafkaVersion = "4.4.0"

// kafka-tools brings Kafka Connect. Without slf4j-simple, Kafka logs nothing.
var kafkaJars = jars{"kafka-" + KafkaVersion, []string{
	"org.apache.kafka:kafka_2.13:" + KafkaVersion, "org.apache.kafka:kafka-tools:" + KafkaVersion, "org.slf4j:slf4j-simple:1.7.36",
}}

// quickJVM leaves out the optimising compiler, on which a short-lived JVM spends more than it gains.
var quickJVM = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}

// KafkaOptions describe a broker. The zero value suits a test.
type KafkaOptions struct {
	// Protocols, such as SSL, each get a listener of that name, beside PLAINTEXT.
	Protocols []string
	// Properties are name=value lines of the broker's configuration.
	Properties []string
	// FullSpeed is for measurements: a slower start, and then a faster broker.
	FullSpeed bool
}

// Kafka is an Apache Kafka broker that is its own KRaft controller. Its Address
// takes clients without TLS or a login.
type Kafka struct {
	*Server
	// Admin is connected to Address, and stays usable across restarts.
	Admin KafkaAdmin

	others map[string]*Port // the listeners but PLAINTEXT
}

// StartKafka starts a broker. The caller closes it.
func StartKafka(ctx context.Context, opts KafkaOptions) (*Kafka, error) {
	s, err := newJavaServer(ctx, kafkaJars)
	if err != nil {
		return nil, err
	}
	k := &Kafka{Server: s, others: map[string]*Port{}}
	if err := k.create(ctx, opts); err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

func (k *Kafka) create(ctx context.Context, opts KafkaOptions) error {
	if err := k.configure(opts); err != nil {
		return err
	}
	format := exec.CommandContext(ctx, k.path, slices.Concat(k.args, quickJVM,
		[]string{"kafka.tools.StorageTool", "format", "--cluster-id", "bW9uZ29jZGMtY2x1c3Rlcg", "--config", propertiesFile})...)
	format.Dir, format.SysProcAttr = k.dir, dieWithParent()
	if output, err := format.CombinedOutput(); err != nil {
		return fmt.Errorf("formatting Kafka's storage: %w\n%s", err, output)
	}
	if !opts.FullSpeed {
		k.args = append(k.args, quickJVM...)
	}
	k.args = append(k.args, "-Xmx1G", "kafka.Kafka", propertiesFile)
	var err error
	if k.Admin, err = NewKafkaAdmin(kgo.SeedBrokers(k.Address())); err != nil {
		return err
	}
	return k.Start(ctx)
}

func (k *Kafka) configure(opts KafkaOptions) error {
	const controller = "CONTROLLER"
	listeners := []string{"PLAINTEXT://" + k.Address()}
	for _, name := range append([]string{controller}, opts.Protocols...) {
		port, err := ReservePort()
		if err != nil {
			return err
		}
		k.others[name] = port
		listeners = append(listeners, name+"://"+port.Address())
	}
	return k.writeProperties([]string{
		"process.roles=broker,controller",
		"node.id=1",
		"listeners=" + strings.Join(listeners, ","),
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
		"controller.listener.names=" + controller,
		"controller.quorum.voters=1@" + k.AddressOf(controller),
		"log.dirs=data",
		"log.segment.delete.delay.ms=0",
		"offsets.topic.replication.factor=1",
	}, opts.Properties)
}

// AddressOf returns the host:port of one of KafkaOptions.Protocols.
func (k *Kafka) AddressOf(protocol string) string { return k.others[protocol].Address() }

// Start starts a stopped broker, and waits until it serves.
func (k *Kafka) Start(ctx context.Context) error {
	if err := k.Server.Start(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return retry(ctx, "connecting to Kafka", func() error {
		metadata, err := k.Admin.BrokerMetadata(ctx)
		if err == nil && len(metadata.Brokers) == 0 {
			return errors.New("the broker has not registered")
		}
		return err
	})
}

// Stop shuts the broker down cleanly.
func (k *Kafka) Stop(ctx context.Context) error {
	const onSIGTERM = 128 + int(syscall.SIGTERM) // a JVM's status, once its shutdown hooks have run
	err := k.Server.Stop(ctx)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == onSIGTERM {
		return nil
	}
	return err
}

// Close kills the broker and removes its data.
func (k *Kafka) Close() error {
	if k.Admin.Client != nil {
		k.Admin.Close()
	}
	err := k.Server.Close()
	for _, port := range k.others {
		port.Release()
	}
	return err
}
