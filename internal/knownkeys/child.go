package knownkeys

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	progressEvery = 10 * time.Second
	longestClose  = 5 * time.Second
)

// fill runs the known_keys input to its end, into the spool.
func (l *Listing) fill(ctx context.Context, open func() (*service.OwnedInput, error)) error {
	child, err := open()
	if err != nil {
		return err
	}
	defer abandon(ctx, child)

	out := bufio.NewWriter(l.spool)
	for {
		switch err := l.readAWhile(ctx, child, out); {
		case errors.Is(err, service.ErrEndOfInput):
			return out.Flush()
		case err != nil:
			return err
		}
		l.log.Infof("Listing the known keys: %d so far. None is checked until the input has ended", l.Total)
	}
}

// readAWhile reads for progressEvery, so that an input that never ends is noticed.
func (l *Listing) readAWhile(ctx context.Context, child *service.OwnedInput, out io.Writer) error {
	while, cancel := context.WithTimeout(ctx, progressEvery)
	defer cancel()
	for {
		batch, err := next(while, child)
		if errors.Is(err, context.DeadlineExceeded) {
			return ctx.Err()
		}
		if err != nil {
			return err
		}
		for _, msg := range batch {
			l.messages++
			if err := l.add(ctx, out, msg); err != nil {
				return fmt.Errorf("message %d: %w", l.messages, err)
			}
		}
	}
}

// next reads a batch and acks it, since a rejection would only bring the same
// keys again. Benthos drops an ack whose context has ended, and then waits for it.
func next(ctx context.Context, child *service.OwnedInput) (service.MessageBatch, error) {
	batch, ack, err := child.ReadBatch(ctx)
	if err != nil {
		return nil, err
	}
	return batch, ack(context.WithoutCancel(ctx), nil)
}

// abandon closes an input that may not have ended. Until each batch that its
// processors still hold is acked, it would keep its file or connection.
func abandon(ctx context.Context, child *service.OwnedInput) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestClose)
	defer cancel()
	var closing sync.WaitGroup
	defer closing.Wait()
	closing.Go(func() { _ = child.Close(ctx) }) // fails only by that timeout
	for err := error(nil); err == nil; {
		_, err = next(ctx, child)
	}
}
