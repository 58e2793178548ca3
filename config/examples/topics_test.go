package examples_test

import (
	"os"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"
)

// topicNamer returns the topic that an example gives a collection of the database shop.
func topicNamer(t *testing.T, file string) func(collection string) string {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var example struct {
		Input struct{ Processors []struct{ Mapping string } }
	}
	require.NoError(t, yaml.Unmarshal(text, &example))
	mapping, err := bloblang.Parse(example.Input.Processors[0].Mapping)
	require.NoError(t, err)
	return func(collection string) string {
		msg := service.NewMessage([]byte("{}"))
		msg.MetaSet("database", "shop")
		msg.MetaSet("collection", collection)
		mapped, err := msg.BloblangQuery(mapping)
		require.NoError(t, err)
		topic, _ := mapped.MetaGet("topic")
		return topic
	}
}

func TestEachCollectionHasAValidTopicOfItsOwn(t *testing.T) {
	for _, file := range []string{"kafka.yaml", "kafka-set-aside.yaml", "connect/schema-registry.yaml"} {
		t.Run(file, func(t *testing.T) {
			topicOf := topicNamer(t, file)
			ordinary := []string{"orders", "Orders", "sales_2024", "sales-24", "a_b", "a--b", strings.Repeat("x", 244)}
			for _, name := range ordinary {
				assert.Equal(t, "shop."+name, topicOf(name))
			}

			owners := map[string]string{}
			for _, name := range append(ordinary, "sales 24", "sales/24", "a.b", "a.b_c", "a_b.c", "orders\n",
				strings.Repeat("я", 58), strings.Repeat("я", 57)+"ю", strings.Repeat("x", 245), strings.Repeat("x", 246),
				strings.TrimPrefix(topicOf("sales 24"), "shop.")) {
				topic := topicOf(name)
				assert.Regexp(t, `^[A-Za-z0-9._-]{1,249}$`, topic)
				asKafkaSeesIt := strings.ReplaceAll(topic, ".", "_")
				assert.NotContains(t, owners, asKafkaSeesIt, "%q shares the topic of %q", name, owners[asKafkaSeesIt])
				owners[asKafkaSeesIt] = name
			}
		})
	}
}
