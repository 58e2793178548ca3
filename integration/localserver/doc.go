// Package localserver starts throwaway MongoDB deployments, and Redis,
// PostgreSQL and Kafka servers, on loopback, for the demo, the tests and the benchmark.
//
// A program is looked for on PATH, and otherwise installed from conda-forge
// into the user's cache folder. Two environment variables choose the mongod:
// MONGOCDC_MONGOD names a binary, with mongos beside it, and
// MONGOCDC_MONGODB_VERSION names a conda-forge version to use in place of the
// one on PATH. Kafka needs java on PATH, and mvn to fetch its jars into that folder.
//
// On Linux every child dies with this process. Elsewhere only Close ends it.
package localserver
