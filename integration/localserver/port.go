package localserver

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// Port is a free TCP port on loopback, kept for a child to listen on.
//
// Asking the kernel for port 0 and closing the listener would be a race: any
// outgoing connection could take the number before the child binds it, or
// while the child restarts. So the number comes from below the ephemeral
// range, and a UDP socket of the same number tells other launchers that it is
// taken.
type Port struct {
	number string
	claim  net.PacketConn
}

// ReservePort finds a port and keeps it until Release.
func ReservePort() (*Port, error) {
	var err error
	for range 100 {
		p := &Port{number: strconv.Itoa(10000 + rand.IntN(17000))}
		if p.claim, err = net.ListenPacket("udp", p.Address()); err != nil {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", p.Address()); err == nil {
			return p, listener.Close()
		}
		p.Release()
	}
	return nil, fmt.Errorf("finding a free port on loopback: %w", err)
}

// Address returns host:port.
func (p *Port) Address() string { return net.JoinHostPort(loopback, p.number) }

// Release lets others take the port.
func (p *Port) Release() { _ = p.claim.Close() }
