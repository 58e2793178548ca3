package mongodb

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// Member is what a member of a replica set tells any client of itself.
type Member struct {
	IsPrimary, IsSecondary bool
	// Primary is the host:port of the primary, if the member knows of one.
	Primary string
	// Written is its last write, and Committed the last that it knows a majority to have.
	Written, Committed bson.Timestamp
}

// Member asks the member at a host:port. It soon gives up on one that is down.
func (s *Source) Member(ctx context.Context, name string) (Member, error) {
	ctx, cancel := context.WithTimeout(connection.Route{Only: name}.On(ctx), 3*time.Second)
	defer cancel()
	reply, err := s.Database.RunCommand(ctx, bson.D{{Key: "isMaster", Value: 1}}).Raw()
	var m Member
	m.IsPrimary, _ = reply.Lookup("ismaster").BooleanOK()
	m.IsSecondary, _ = reply.Lookup("secondary").BooleanOK()
	m.Primary, _ = reply.Lookup("primary").StringValueOK()
	m.Written.T, m.Written.I, _ = reply.Lookup("lastWrite", "opTime", "ts").TimestampOK()
	m.Committed.T, m.Committed.I, _ = reply.Lookup("lastWrite", "majorityOpTime", "ts").TimestampOK()
	return m, err
}

// Prefer sends later reads to the server at a host:port, while the read preference allows it.
func (s *Source) Prefer(name string) { s.preferred.Store(&name) }

func (s *Source) routed(ctx context.Context) context.Context {
	if name := s.preferred.Load(); name != nil {
		return connection.Route{Prefer: *name}.On(ctx)
	}
	return ctx
}
