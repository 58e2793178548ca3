// Package outbox registers the mongodb_outbox output, which stages each message
// once in a collection, and the input of the same name, which dispatches what
// is staged. Sending a record on is left to the pipeline's output.
package outbox
