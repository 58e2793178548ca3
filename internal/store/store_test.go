package store

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestOpenKeepsItsDeadlineWhileAnotherCallConnects(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	fields := fmt.Sprintf(`{url: "mongodb://%s/?serverSelectionTimeoutMS=20000", database: d}`, silent.Addr())
	conf, err := service.NewConfigSpec().Fields(Fields("c")...).ParseYAML(fields, nil)
	require.NoError(t, err)
	s, err := NewReader(conf)
	require.NoError(t, err)

	unlimited, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	var first errgroup.Group
	first.Go(func() error {
		_, err := s.Open(unlimited)
		return err
	})
	connecting, err := silent.Accept()
	require.NoError(t, err)
	defer connecting.Close()

	brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err = s.Open(brief)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	giveUp()
	require.ErrorIs(t, first.Wait(), context.Canceled, "the first call was still connecting")
}
