package store

import "github.com/redpanda-data/benthos/v4/public/service"

const fieldBatching = "batching"

// RegisterOutput registers a batch output with Benthos's max_in_flight and batching.
func RegisterOutput(name string, spec *service.ConfigSpec, maxInFlight int,
	create func(*service.ParsedConfig, *service.Resources) (service.BatchOutput, error),
) {
	spec = spec.Fields(service.NewOutputMaxInFlightField().Default(maxInFlight), service.NewBatchPolicyField(fieldBatching))
	service.MustRegisterBatchOutput(name, spec,
		func(conf *service.ParsedConfig, res *service.Resources) (out service.BatchOutput, policy service.BatchPolicy, inFlight int, err error) {
			if inFlight, err = conf.FieldMaxInFlight(); err != nil {
				return nil, policy, 0, err
			}
			if policy, err = conf.FieldBatchPolicy(fieldBatching); err != nil {
				return nil, policy, 0, err
			}
			out, err = create(conf, res)
			return out, policy, inFlight, err
		})
}
