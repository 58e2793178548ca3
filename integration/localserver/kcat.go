package localserver

import "context"

// Kcat returns the path of the Kafka client kcat, and installs it if need be.
func Kcat(ctx context.Context) (string, error) {
	return program{name: "kcat", spec: "kafkacat", folder: "kafkacat"}.find(ctx)
}
