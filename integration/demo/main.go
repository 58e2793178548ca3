// Command demo shows the product at work on a throwaway replica set: a copy of
// a collection, live changes, and a restart that resumes. It checks each
// message, and fails on any that it does not expect.
//
// Usage: demo <mongocdc binary> <config/examples/stdout.yaml>
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

const (
	database   = "shop"
	collection = "orders"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: demo <mongocdc binary> <config/examples/stdout.yaml>")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "The demo failed:", err)
		os.Exit(1)
	}
	fmt.Println("\nDone. The server and its data are gone.")
}

func run(binary, config string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	fmt.Println("Starting a throwaway MongoDB replica set on loopback.")
	server, err := localserver.Start(ctx, localserver.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()

	p, err := newPipeline(binary, config, server.URL())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.close()) }()

	for _, s := range script(ctx, server.Client.Database(database).Collection(collection), p) {
		fmt.Printf("\n%s\n", s.caption)
		if err := s.do(); err != nil {
			return err
		}
		for _, operation := range s.expect {
			if err := p.show(ctx, operation); err != nil {
				return err
			}
		}
	}
	return nil
}

// step is something done, and the operations of the messages that it brings.
type step struct {
	caption string
	do      func() error
	expect  []string
}

func script(ctx context.Context, orders *mongo.Collection, p *pipeline) []step {
	insert := func(id int, item string) error {
		return errorOf(orders.InsertOne(ctx, bson.D{{Key: "_id", Value: id}, {Key: "item", Value: item}, {Key: "status", Value: "new"}}))
	}
	return []step{{
		caption: "Two orders exist already. Running " + p.config + " copies them:",
		do:      func() error { return errors.Join(insert(1, "kettle"), insert(2, "teapot"), p.start()) },
		expect:  []string{"read", "read"},
	}, {
		caption: "Order 3 is placed:",
		do:      func() error { return insert(3, "mug") },
		expect:  []string{"insert"},
	}, {
		caption: "Order 1 is shipped:",
		do:      func() error { return errorOf(orders.UpdateByID(ctx, 1, bson.M{"$set": bson.M{"status": "shipped"}})) },
		expect:  []string{"update"},
	}, {
		caption: "Order 2 is cancelled:",
		do:      func() error { return errorOf(orders.DeleteOne(ctx, bson.M{"_id": 2})) },
		expect:  []string{"delete"},
	}, {
		caption: "The pipeline stops, and order 4 is placed while it is down.",
		do:      func() error { return errors.Join(p.stop(ctx), insert(4, "tray")) },
	}, {
		caption: "Started again, it resumes from its checkpoint, and repeats nothing:",
		do:      p.start,
		expect:  []string{"insert"},
	}}
}

func errorOf[T any](_ T, err error) error { return err }
