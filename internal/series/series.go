// Package series lets the input tell a metrics exporter to drop the series of a
// collection that has gone. Benthos's API cannot delete a series, and metrics are
// all that an input and an exporter share, so the signal is a gauge that falls to 0.
package series

const (
	// Prefix starts the name of each metric of the input.
	Prefix = "mongodb_cdc_"
	// Collections is the gauge of how many collections share a collection label.
	// At 0, each series under Prefix that has all the labels of this one may be
	// dropped, this one included. An exporter that knows nothing of it shows the 0.
	Collections = Prefix + "collections"
)
