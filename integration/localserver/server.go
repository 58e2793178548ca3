package localserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"
)

// timeout bounds every wait on a server, generously, for loaded machines.
const timeout = 3 * time.Minute

// Server is one process, such as a mongod, with a port and a folder that
// it keeps across restarts. Start, Stop and Kill are not for concurrent use.
type Server struct {
	path    string
	args    []string
	dir     string
	port    *Port
	process *Process // nil until the first Start
	// frozen is set at once, while SIGSTOP takes a moment to reach every thread.
	frozen atomic.Bool
}

func newServer(path string) (*Server, error) {
	port, err := ReservePort()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "mongocdc-"+filepath.Base(path)+"-")
	if err != nil {
		port.Release()
		return nil, err
	}
	return &Server{path: path, args: []string{"--port", port.number}, dir: dir, port: port}, nil
}

// Address returns host:port.
func (s *Server) Address() string { return s.port.Address() }

// PID returns the id of the server's current process.
func (s *Server) PID() int { return s.process.PID() }

// LogFile returns the path of the file that takes the server's output.
func (s *Server) LogFile() string { return filepath.Join(s.dir, "server.log") }

// Start starts a stopped server and waits until it accepts connections.
func (s *Server) Start(ctx context.Context) error {
	log, err := os.OpenFile(s.LogFile(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	s.frozen.Store(false)
	cmd := exec.Command(s.path, s.args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	if s.process, err = StartProcess(cmd); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	return retry(ctx, "starting "+s.path, func() error {
		select {
		case <-s.process.Done():
			giveUp(fmt.Errorf("it ended with %v, and its log with:\n%s", s.process.cmd.ProcessState, s.logTail()))
		default:
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address())
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Stop shuts the server down cleanly.
func (s *Server) Stop(ctx context.Context) error { return s.process.Terminate(ctx) }

// Kill ends the server as a crash would.
func (s *Server) Kill() { s.process.Kill() }

// Restart is Stop and then Start. See also Deployment.AwaitPrimary.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Stop(ctx); err != nil {
		return err
	}
	return s.Start(ctx)
}

// Wipe kills the server and starts it again without its data. A member of a
// replica set then copies it from another, with a new oplog.
func (s *Server) Wipe(ctx context.Context) error {
	s.Kill()
	if err := errors.Join(os.RemoveAll(s.dir), os.Mkdir(s.dir, 0o700)); err != nil {
		return err
	}
	return s.Start(ctx)
}

// Close kills the server and removes its data.
func (s *Server) Close() error {
	if s.process != nil {
		s.Kill()
	}
	s.port.Release()
	return os.RemoveAll(s.dir)
}

func (s *Server) logTail() string {
	log, err := os.ReadFile(s.LogFile())
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-8000):])
}

// StartRedis starts a redis-server. Its URL is "redis://" + Address(), and its
// data survives a Restart. The caller closes it.
func StartRedis(ctx context.Context) (*Server, error) {
	path, err := program{name: "redis-server", spec: "redis-server", folder: "redis-server"}.find(ctx)
	if err != nil {
		return nil, err
	}
	s, err := newServer(path)
	if err != nil {
		return nil, err
	}
	s.args = append(s.args, "--bind", loopback, "--save", "", "--appendonly", "yes")
	if err := s.Start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}
