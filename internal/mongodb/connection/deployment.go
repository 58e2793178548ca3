package connection

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Deployment is what a server tells any client of the deployment that it is part of.
type Deployment struct {
	// SetName is empty unless it is a replica set.
	SetName string   `bson:"setName"`
	Members []string `bson:"hosts"`
	Message string   `bson:"msg"`
}

// Mongos reports whether it is a sharded cluster.
func (d Deployment) Mongos() bool { return d.Message == "isdbgrid" }

// mayBe is true of any two sharded clusters, since a mongos does not name its own.
func (d Deployment) mayBe(other Deployment) bool {
	return d.Mongos() && other.Mongos() || d.SetName == other.SetName && overlap(d.Members, other.Members)
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(item string) bool { return slices.Contains(b, item) })
}

// Describe asks through a client that c has opened.
func (c Config) Describe(ctx context.Context, client *mongo.Client) (d Deployment, err error) {
	reply := client.Database("admin").RunCommand(ctx, bson.D{{Key: "isMaster", Value: 1}}, options.RunCmd().SetReadPreference(c.ReadPreference()))
	if err := reply.Decode(&d); err != nil {
		return d, fmt.Errorf("cannot ask MongoDB at %s for its topology: %w", c.Hosts(), err)
	}
	return d, nil
}
