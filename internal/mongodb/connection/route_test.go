package connection

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/description"
)

// fastestSecondary stands for a read preference and its latency window.
type fastestSecondary struct{}

func (fastestSecondary) SelectServer(_ description.Topology, servers []description.Server) (chosen []description.Server, _ error) {
	for _, s := range servers {
		if s.Kind == description.ServerKindRSSecondary && (chosen == nil || s.AverageRTT < chosen[0].AverageRTT) {
			chosen = []description.Server{s}
		}
	}
	return chosen, nil
}

func TestAPreferredMemberIsTakenThoughAnotherIsFaster(t *testing.T) {
	servers := []description.Server{
		{Addr: "primary:1", Kind: description.ServerKindRSPrimary},
		{Addr: "fast:1", Kind: description.ServerKindRSSecondary, AverageRTT: 1},
		{Addr: "slow:1", Kind: description.ServerKindRSSecondary, AverageRTT: 2},
	}
	for preferred, want := range map[string]string{"slow:1": "slow:1", "primary:1": "fast:1", "gone:1": "fast:1"} {
		s := selector{preference: fastestSecondary{}, route: Route{Prefer: preferred}, watchdog: &watchdog{}}
		chosen, err := s.SelectServer(description.Topology{}, servers)
		require.NoError(t, err)
		require.Len(t, chosen, 1)
		require.Equal(t, want, chosen[0].Addr.String(), preferred)
	}
}
