// Package series is how the input has a metrics exporter drop the series of a
// collection that has gone. Benthos's API cannot delete a series, and gives the
// two nothing to share but metrics, so one gauge says it.
package series

const (
	// Prefix starts the name of each metric of the input.
	Prefix = "mongodb_cdc_"
	// Collections is the gauge of how many collections share a collection label.
	// At 0, each series under Prefix that has all the labels of this one may be
	// dropped, this one included. An exporter that knows nothing of it shows the 0.
	Collections = Prefix + "collections"
)
