package localserver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"
)

// replicaSet is a group of mongods to start together. Without a name it is a
// standalone server.
type replicaSet struct {
	name    string
	role    string // the flag for its part in a sharded cluster, if any
	size    int
	members []*Member
}

func (s *replicaSet) args() []string {
	switch {
	case s.name == "":
		return nil
	case s.role == "":
		return []string{"--replSet", s.name}
	default:
		return []string{"--replSet", s.name, s.role}
	}
}

func (d *Deployment) startSet(ctx context.Context, set *replicaSet) error {
	var group errgroup.Group
	for _, m := range set.members {
		group.Go(func() error {
			if err := m.Start(ctx); err != nil {
				return err
			}
			return d.connect(ctx, m, nil)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if set.name != "" {
		if err := set.initiate(ctx); err != nil {
			return err
		}
	}
	primary, err := awaitPrimary(ctx, set.members)
	if err != nil || d.security == nil {
		return err
	}

	// A server with no users lets a client on loopback create the first.
	err = admin(ctx, primary.Client, "createUser", rootUser,
		bson.E{Key: "pwd", Value: d.security.password}, bson.E{Key: "roles", Value: bson.A{"root"}}).Err()
	for _, m := range set.members {
		err = errors.Join(err, d.connect(ctx, m, d.root()))
	}
	return err
}

// initiate forms the set, and waits until every member has joined it.
func (s *replicaSet) initiate(ctx context.Context) error {
	var members bson.A
	for i, m := range s.members {
		members = append(members, bson.M{"_id": i, "host": m.Address()})
	}
	// A shorter election timeout brings elections that nobody asked for on a
	// loaded machine. A step-down hands over at once in any case.
	settings := bson.M{"heartbeatIntervalMillis": 500, "electionTimeoutMillis": 4000}
	config := bson.M{"_id": s.name, "members": members, "settings": settings}
	if err := admin(ctx, s.members[0].Client, "replSetInitiate", config).Err(); err != nil {
		return fmt.Errorf("initiating replica set %s: %w", s.name, err)
	}
	return retry(ctx, "forming replica set "+s.name, func() error {
		primaries := 0
		for _, m := range s.members {
			switch state := m.state(ctx); {
			case state.Primary:
				primaries++
			case !state.Secondary:
				return fmt.Errorf("%s has not joined", m.Address())
			}
		}
		if primaries == 0 {
			// Sooner than waiting for the election timeout.
			return errors.Join(errNoPrimary, admin(ctx, s.members[0].Client, "replSetStepUp", 1).Err())
		}
		return nil
	})
}

var errNoPrimary = errors.New("no member is primary")

type memberState struct {
	Primary   bool `bson:"isWritablePrimary"`
	Secondary bool `bson:"secondary"`
}

// state returns the zero state for a member that does not answer.
func (m *Member) state(ctx context.Context) memberState {
	if m.frozen.Load() {
		return memberState{}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var state memberState
	if err := admin(ctx, m.Client, "hello", 1).Decode(&state); err != nil {
		return memberState{}
	}
	return state
}

// AwaitPrimary waits until a member of the replica set takes writes, and
// returns it.
func (d *Deployment) AwaitPrimary(ctx context.Context) (*Member, error) {
	return awaitPrimary(ctx, d.Members)
}

func awaitPrimary(ctx context.Context, members []*Member) (*Member, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var primary *Member
	err := retry(ctx, "waiting for a primary", func() error {
		for _, m := range members {
			if m.state(ctx).Primary {
				primary = m
				return nil
			}
		}
		return errNoPrimary
	})
	return primary, err
}

// StepDown makes the primary of ThreeMembers hand over, and waits until
// another member takes writes.
func (d *Deployment) StepDown(ctx context.Context) error {
	old, err := d.AwaitPrimary(ctx)
	if err != nil {
		return err
	}
	if err := admin(ctx, old.Client, "replSetStepDown", 120, bson.E{Key: "secondaryCatchUpPeriodSecs", Value: 60}).Err(); err != nil {
		return fmt.Errorf("stepping down %s: %w", old.Address(), err)
	}
	if _, err := d.AwaitPrimary(ctx); err != nil {
		return err
	}
	// It may stand in the next election.
	return admin(ctx, old.Client, "replSetFreeze", 0).Err()
}
