package localserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// StartRedisSentinel starts a Sentinel that watches a server of StartRedis
// under the given name. The caller closes it.
func StartRedisSentinel(ctx context.Context, name string, master *Server) (*Server, error) {
	s, err := newServer(master.path)
	if err != nil {
		return nil, err
	}
	file := filepath.Join(s.dir, "sentinel.conf")
	s.args = append([]string{file, "--sentinel", "--bind", loopback}, s.args...)
	err = os.WriteFile(file, fmt.Appendf(nil, "sentinel monitor %s %s %s 1\n", name, loopback, master.port.number), 0o600)
	if err == nil {
		err = s.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// StartRedisClusterNode starts a Redis Cluster of one node, which has no slots
// yet. The caller closes it.
func StartRedisClusterNode(ctx context.Context) (*Server, error) {
	bus, err := ReservePort()
	if err != nil {
		return nil, err
	}
	defer bus.Release() // by then the node listens on it
	s, err := StartRedis(ctx)
	if err != nil {
		return nil, err
	}
	s.Kill()
	s.args = append(s.args, "--cluster-enabled", "yes", "--cluster-port", bus.number, "--cluster-announce-ip", loopback)
	if err := s.Start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}
