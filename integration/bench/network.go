package main

import (
	"net"
	"sync"
	"time"
)

// farRoundTrip is about that to a managed cluster in another region.
const farRoundTrip = 20 * time.Millisecond

// distant listens on loopback, and forwards to target with half of farRoundTrip
// added each way. It limits no bandwidth.
func distant(target string) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				time.Sleep(farRoundTrip) // TCP's handshake
				server, err := net.Dial("tcp", target)
				if err != nil {
					return
				}
				go delay(client, server)
				delay(server, client)
			}()
		}
	}()
	return listener, nil
}

func urlThrough(proxy net.Listener) string {
	return "mongodb://" + proxy.Addr().String() + "/?directConnection=true"
}

type chunk struct {
	bytes  [256 << 10]byte
	length int
	due    time.Time
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

func delay(from, to net.Conn) {
	defer to.Close()
	underWay := make(chan *chunk, 1024)
	go func() {
		defer close(underWay)
		for {
			c, _ := chunks.Get().(*chunk)
			length, err := from.Read(c.bytes[:])
			if err != nil {
				return
			}
			c.length, c.due = length, time.Now().Add(farRoundTrip/2)
			underWay <- c
		}
	}()
	for c := range underWay {
		time.Sleep(time.Until(c.due))
		// The read in the other direction fails too, and ends the link.
		_, _ = to.Write(c.bytes[:c.length])
		chunks.Put(c)
	}
}
