package connection

import (
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"sync"
	"time"
)

// socket is a connection whose silences go to the watchdog. It lies below TLS.
type socket struct {
	net.Conn
	watchdog *watchdog
	server   string
	local    socketName
	// open ends with Close, which is how the driver cancels a request.
	open   context.Context
	closed context.CancelFunc

	// mu guards the rest: TLS writes its goodbye while a cancelled read still waits.
	mu      sync.Mutex
	request request
	// The deadlines are the driver's, or zero.
	readDeadline, writeDeadline time.Time
}

// socketName takes the place of the local address, which is all that the driver
// shows of a socket, and which Unix sockets share.
type socketName string

func (socketName) Network() string  { return "socket" }
func (n socketName) String() string { return string(n) }

// DialContext makes the watchdog the driver's dialer.
func (w *watchdog) DialContext(ctx context.Context, network, server string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, server)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dialled++
	s := &socket{Conn: conn, watchdog: w, server: server, local: socketName(strconv.Itoa(w.dialled))}
	s.open, s.closed = context.WithCancel(context.Background())
	w.sockets[string(s.local)] = s
	return s, nil
}

func (s *socket) LocalAddr() net.Addr { return s.local }

func (s *socket) Close() error {
	defer s.closed()
	s.watchdog.mu.Lock()
	delete(s.watchdog.sockets, string(s.local))
	s.watchdog.mu.Unlock()
	return s.Conn.Close()
}

func (s *socket) SetReadDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readDeadline = t
	return nil
}

func (s *socket) SetWriteDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeDeadline = t
	return nil
}

func (s *socket) Read(p []byte) (int, error) {
	s.mu.Lock()
	r, deadline := s.request, s.readDeadline
	s.mu.Unlock()
	return s.transfer(r, s.Conn.Read, p, s.Conn.SetReadDeadline, deadline)
}

func (s *socket) Write(p []byte) (written int, err error) {
	s.mu.Lock()
	s.request.written += len(p)
	r, deadline := s.request, s.writeDeadline
	s.mu.Unlock()
	for written < len(p) && err == nil {
		var n int
		n, err = s.transfer(r, s.Conn.Write, p[written:], s.Conn.SetWriteDeadline, deadline)
		written += n
	}
	return written, err
}

// transfer waits until move has moved some bytes, the deadline has passed, or the
// watchdog has given up.
func (s *socket) transfer(r request, move func([]byte) (int, error), p []byte, setDeadline func(time.Time) error, deadline time.Time) (int, error) {
	now := time.Now()
	quiet := silence{request: r, began: now, activeAt: now}
	for wait := r.await + s.watchdog.timeouts.check; ; {
		until := time.Now().Add(wait)
		last := !r.watched || !deadline.IsZero() && deadline.Before(until)
		if last {
			until = deadline
		}
		if err := setDeadline(until); err != nil {
			return 0, err
		}
		n, err := move(p)
		if last || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
		if wait, err = s.watchdog.judge(s.open, s.server, &quiet, deadline); err != nil {
			return 0, err
		}
	}
}
