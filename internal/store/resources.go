package store

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// BuildResources builds the outputs and caches that a configuration refers to.
// Benthos builds a resource on its first use. By then an input's patterns would
// have matched the resource's collection, which only its constructor can Own.
//
// Benthos cannot list its resources, so each text of the configuration is tried
// as a label. One that fails to build fails again, and is reported, on first use.
func BuildResources(conf *service.ParsedConfig) error {
	whole, err := conf.FieldAny()
	if err != nil {
		return err
	}
	var root yaml.Node
	if err := root.Encode(whole); err != nil {
		return err
	}
	buildReferred(conf.Resources(), &root)
	return nil
}

func buildReferred(res *service.Resources, node *yaml.Node) {
	if res.HasOutput(node.Value) {
		_ = res.AccessOutput(context.Background(), node.Value, func(*service.ResourceOutput) {})
	}
	if res.HasCache(node.Value) {
		_ = res.AccessCache(context.Background(), node.Value, func(service.Cache) {})
	}
	for i, child := range node.Content {
		// A mapping alternates keys and values. A resource's own label is no use of it.
		if node.Kind != yaml.MappingNode || i%2 == 1 && node.Content[i-1].Value != "label" {
			buildReferred(res, child)
		}
	}
}
