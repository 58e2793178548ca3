package connection

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/wiremessage"
)

// serveWire speaks enough of MongoDB's protocol, on loopback, to stand in for
// the servers that cannot be run here: one that is too old, and one that offers
// MONGODB-AWS, which the community edition does not. answer takes the SASL
// commands. It returns the server's URL.
func serveWire(t *testing.T, maxWireVersion int, answer func(command bson.Raw) bson.M) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	reply := func(command bson.Raw) bson.M {
		if name := command.Index(0).Key(); name == "saslStart" || name == "saslContinue" {
			return answer(command)
		}
		return bson.M{"ok": 1, "ismaster": true, "isWritablePrimary": true, "maxWireVersion": maxWireVersion}
	}

	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() {
				defer conn.Close()
				for exchange(conn, reply) == nil {
					continue
				}
			})
		}
	})
	// The wait also shows that no client has left a connection open.
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		serving.Wait()
	})
	return "mongodb://" + listener.Addr().String() + "/?directConnection=true"
}

func exchange(conn net.Conn, reply func(bson.Raw) bson.M) error {
	header := make([]byte, 16)
	if _, err := io.ReadFull(conn, header); err != nil {
		return err
	}
	body := make([]byte, binary.LittleEndian.Uint32(header)-16)
	if _, err := io.ReadFull(conn, body); err != nil {
		return err
	}
	_, id, _, op, _, _ := wiremessage.ReadHeader(header)

	// OP_MSG has flags and a section kind before its document. The handshake is
	// an OP_QUERY, answered by an OP_REPLY of one document.
	before, replyBefore := 5, make([]byte, 5)
	if op != wiremessage.OpMsg {
		before, replyBefore, op = 4+len("admin.$cmd\x00")+8, binary.LittleEndian.AppendUint32(make([]byte, 16), 1), wiremessage.OpReply
	}
	command, _, _ := bsoncore.ReadDocument(body[before:])
	document, err := bson.Marshal(reply(bson.Raw(command)))
	if err != nil {
		return err
	}
	start, message := wiremessage.AppendHeaderStart(nil, wiremessage.NextRequestID(), id, op)
	message = append(append(message, replyBefore...), document...)
	_, err = conn.Write(bsoncore.UpdateLength(message, start, int32(len(message))))
	return err
}
