package changestream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"

	"github.com/mongocdc/mongocdc/internal/mongodb"
)

const (
	// spareTime keeps a quick poll from leaving the next one too little time.
	spareTime   = time.Second
	mostResumes = 3
)

// pollExtending polls, and allows twice the time whenever it runs out.
//
// The server answers a poll only once it has scanned past the writes that the
// filter hides, so under the URL's fixed timeoutMS a long run of them would be
// begun again for ever. A deadline overrides that option, but one long deadline
// will not do: until it passes, the driver retries a failing server without a
// pause and reports nothing.
func (s *Stream) pollExtending(ctx context.Context) (page, error) {
	for {
		began := time.Now()
		limited, cancel := s.limit(ctx)
		p, err := s.poll(limited)
		cancel()
		took := time.Since(began)

		outOfTime := mongo.IsTimeout(err) && took >= s.timeout/2 && !errors.As(err, new(topology.ServerSelectionError))
		if outOfTime || s.timeout > 0 {
			s.timeout = 2*max(took, s.src.MaxWait) + spareTime
		}
		if !outOfTime {
			return p, err
		}
		s.Close(ctx)

		// A stream that scans nothing tells a long scan from a failing server.
		limited, cancel = s.limit(ctx)
		probe, err := watch(limited, s.src, options.ChangeStream().SetBatchSize(0))
		cancel()
		if err != nil {
			return page{}, err
		}
		mongodb.Release(ctx, probe.Close)
	}
}

func (s *Stream) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, s.timeout)
}

// countResume fails once the driver has replaced the cursor in several polls in
// a row. It does so at once and in silence, and so would spin on a lasting fault.
func (s *Stream) countResume(idBefore int64) error {
	if id := s.cursor.ID(); id == idBefore || id == 0 {
		s.resumes = 0
	} else if s.resumes++; s.resumes >= mostResumes {
		return fmt.Errorf("its cursor was lost %d times in a row: see the server's log for the cause, and check that a proxy sends all of a connection's commands to one server", s.resumes)
	}
	return nil
}
