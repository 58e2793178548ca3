package prometheus

import (
	"errors"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/lint"
)

const (
	fieldHistograms     = "use_histogram_timing"
	fieldBuckets        = "histogram_buckets"
	fieldObjectives     = "summary_quantiles_objectives"
	fieldQuantile       = "quantile"
	fieldError          = "error"
	fieldProcessMetrics = "add_process_metrics"
	fieldGoMetrics      = "add_go_metrics"
)

func spec() *service.ConfigSpec {
	objective := func(quantile, tolerance float64) any {
		return map[string]any{fieldQuantile: quantile, fieldError: tolerance}
	}
	return service.NewConfigSpec().
		Summary("Serves metrics for Prometheus to scrape, at `/metrics` of the HTTP server.").
		Fields(
			service.NewBoolField(fieldHistograms).Description("Export timings as histograms in seconds, not as summaries in nanoseconds.").Default(false).Advanced(),
			service.NewFloatListField(fieldBuckets).
				Description("The upper bounds of a histogram's buckets, in seconds and in rising order. When empty: from 5 ms to 10 s.").Default([]any{}).Advanced(),
			service.NewObjectListField(fieldObjectives,
				service.NewFloatField(fieldQuantile).Description("From 0 to 1.").Default(0.0),
				service.NewFloatField(fieldError).Description("How far off the quantile may be, from 0 to 1.").Default(0.0),
			).Description("The quantiles of a summary.").Default([]any{objective(0.5, 0.05), objective(0.9, 0.01), objective(0.99, 0.001)}).Advanced(),
			service.NewBoolField(fieldProcessMetrics).Description("Also export the process's CPU, memory and file descriptors.").Default(false).Advanced(),
			service.NewBoolField(fieldGoMetrics).Description("Also export the Go runtime's metrics.").Default(false).Advanced(),
		)
}

func init() {
	service.MustRegisterMetricsExporter("prometheus", lint.With("prometheus", spec(), parse),
		func(conf *service.ParsedConfig, log *service.Logger) (service.MetricsExporter, error) {
			return newExporter(conf, log)
		})
}

type config struct {
	histograms, process, runtime bool

	buckets   []float64
	quantiles map[float64]float64 // to the error allowed
}

func parse(conf *service.ParsedConfig) (config, error) {
	histograms, histogramsErr := conf.FieldBool(fieldHistograms)
	process, processErr := conf.FieldBool(fieldProcessMetrics)
	runtime, runtimeErr := conf.FieldBool(fieldGoMetrics)
	buckets, bucketsErr := parseBuckets(conf)
	quantiles, quantilesErr := parseQuantiles(conf)
	return config{histograms: histograms, process: process, runtime: runtime, buckets: buckets, quantiles: quantiles},
		errors.Join(histogramsErr, processErr, runtimeErr, bucketsErr, quantilesErr)
}

// parseBuckets refuses the order on which the library would panic at the first timing.
func parseBuckets(conf *service.ParsedConfig) ([]float64, error) {
	bounds, err := conf.FieldFloatList(fieldBuckets)
	for i := 1; i < len(bounds); i++ {
		if rises := bounds[i] > bounds[i-1]; !rises {
			return nil, &lint.FieldError{Field: fieldBuckets, Err: fmt.Errorf("has %v after %v: list the bounds in rising order", bounds[i], bounds[i-1])}
		}
	}
	return bounds, err
}

func parseQuantiles(conf *service.ParsedConfig) (map[float64]float64, error) {
	entries, err := conf.FieldObjectList(fieldObjectives)
	if err != nil {
		return nil, err
	}
	isFraction := func(x float64) bool { return x >= 0 && x <= 1 }
	quantiles := map[float64]float64{}
	for _, entry := range entries {
		quantile, quantileErr := entry.FieldFloat(fieldQuantile)
		tolerance, toleranceErr := entry.FieldFloat(fieldError)
		if quantileErr != nil || toleranceErr != nil || !isFraction(quantile) || !isFraction(tolerance) {
			return nil, &lint.FieldError{Field: fieldObjectives, Err: errors.New("each quantile and error must be a number from 0 to 1")}
		}
		quantiles[quantile] = tolerance
	}
	return quantiles, nil
}
