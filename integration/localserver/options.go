package localserver

import (
	"cmp"
	"strconv"
)

// Topology is the shape of a deployment.
type Topology uint8

// The topologies.
const (
	OneMember    Topology = iota // a replica set of one
	ThreeMembers                 // a replica set of three, with quick elections
	TwoShards                    // two one-member shards behind a mongos, with the balancer off
	Standalone                   // no replica set, and so no change streams
)

// Options describe a deployment. The zero value is a plain one-member replica
// set. Test commands such as configureFailPoint are always on.
type Options struct {
	Topology Topology
	// Secure requires TLS and a login. Deployment.URL logs in as root.
	Secure bool
	// TinyOplog keeps about 5 MB of oplog, for Deployment.RollOplog.
	TinyOplog bool
	// DefaultNoops leaves an idle server to write a no-op every 10 to 20 s, not every second.
	DefaultNoops bool
	// CacheGB is the storage cache of each mongod. The default is 0.25.
	CacheGB float64
}

func commonArgs() []string {
	return []string{
		"--bind_ip", loopback, "--nounixsocket",
		"--setParameter", "enableTestCommands=1",
		"--setParameter", "diagnosticDataCollectionEnabled=false",
	}
}

func mongosArgs(configServers string) []string {
	return []string{"--configdb", configServers, "--setParameter", "mongosShutdownTimeoutMillisForSignaledShutdown=0"}
}

func (o Options) mongodArgs() []string {
	args := []string{
		"--dbpath", ".",
		"--wiredTigerCacheSizeGB", strconv.FormatFloat(cmp.Or(o.CacheGB, 0.25), 'f', -1, 64),
		"--setParameter", "shutdownTimeoutMillisForSignaledShutdown=0",
		// The default of 5 ms aborts transactions on a loaded machine.
		"--setParameter", "maxTransactionLockRequestTimeoutMillis=5000",
	}
	if !o.DefaultNoops {
		// An idle shard would otherwise hold a change stream back for ten seconds.
		args = append(args, "--setParameter", "periodicNoopIntervalSecs=1")
	}
	if o.TinyOplog {
		// The oplog is only cut back as far as the last storage checkpoint.
		args = append(args, "--oplogSize", "5", "--syncdelay", "1")
	}
	return args
}
