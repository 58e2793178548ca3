package harness

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy forwards TCP connections on loopback to one server of any kind, and
// can make them go silent as a lost route does: they stay open, and whatever
// either side sends, its close included, never arrives.
type Proxy struct {
	listener net.Listener
	target   string
	rate     atomic.Int64 // bytes a second, or 0 for no limit

	// renames holds pairs of old and new text in replies.
	renames atomic.Pointer[strings.Replacer]

	mu        sync.Mutex
	links     map[*link]struct{}
	silentNew bool
}

// link is one forwarded connection.
type link struct {
	client, server net.Conn
	silent         atomic.Bool
}

// NewProxy starts a proxy to the host:port target. It ends with the test.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &Proxy{listener: listener, target: target, links: map[*link]struct{}{}}

	var accepting, forwarding sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if l := p.connect(client); l != nil {
				forwarding.Go(func() { p.forward(l, l.client, l.server) })
				forwarding.Go(func() { p.forward(l, l.server, l.client) })
			}
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		p.mu.Lock()
		for l := range p.links {
			l.close()
		}
		p.mu.Unlock()
		forwarding.Wait()
	})
	return p
}

// Proxy starts a proxy to the first server that clients talk to. See MongoURL.
func (db *Database) Proxy() *Proxy {
	db.t.Helper()
	return NewProxy(db.t, db.Server.Entrances()[0].Address())
}

// ProxyMembers starts a proxy to each member of a replica set, and returns them
// with a connection string. The members seem to go by the proxies' addresses.
func (db *Database) ProxyMembers() (proxies []*Proxy, url string) {
	db.t.Helper()
	var pairs []string
	for _, m := range db.Server.Members {
		p := NewProxy(db.t, m.Address())
		require.Len(db.t, p.Address(), len(m.Address()))
		proxies, pairs = append(proxies, p), append(pairs, m.Address(), p.Address())
	}
	for _, p := range proxies {
		p.Rename(pairs...)
	}
	return proxies, strings.NewReplacer(pairs...).Replace(db.Server.URL())
}

// Address returns the host:port to connect to.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// MongoURL returns a connection string that keeps the driver from going round
// the proxy. More options can follow as "&name=value".
func (p *Proxy) MongoURL() string { return "mongodb://" + p.Address() + "/?directConnection=true" }

// SilenceOpen silences, for good, the connections that are open. New ones work.
func (p *Proxy) SilenceOpen() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.silent.Store(true)
	}
}

// SilenceAll is SilenceOpen, and also silences each new connection until Restore.
func (p *Proxy) SilenceAll() {
	p.mu.Lock()
	p.silentNew = true
	p.mu.Unlock()
	p.SilenceOpen()
}

// Restore lets new connections work again. Those that are silent stay so.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silentNew = false
}

// Throttle limits each direction of each connection. Zero lifts the limit.
func (p *Proxy) Throttle(bytesPerSecond int) { p.rate.Store(int64(bytesPerSecond)) }

// Rename replaces text in the server's replies, given as pairs of old and new
// that are equally long. It misses text that spans two reads, so it suits small replies.
func (p *Proxy) Rename(pairs ...string) { p.renames.Store(strings.NewReplacer(pairs...)) }

// connect returns nil, and hangs up, if the server is down.
func (p *Proxy) connect(client net.Conn) *link {
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return nil
	}
	l := &link{client: client, server: server}
	p.mu.Lock()
	defer p.mu.Unlock()
	l.silent.Store(p.silentNew)
	p.links[l] = struct{}{}
	return l
}

func (p *Proxy) forward(l *link, from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if rate := p.rate.Load(); rate > 0 {
			time.Sleep(time.Duration(int64(n) * int64(time.Second) / rate))
		}
		if renames := p.renames.Load(); renames != nil && from == l.server {
			copy(buffer, renames.Replace(string(buffer[:n])))
		}
		if err == nil && !l.silent.Load() {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			break
		}
	}
	if l.silent.Load() {
		_ = from.Close()
		return
	}
	l.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}
