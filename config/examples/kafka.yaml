# Copies and then follows the collections that match the pattern
# MONGO_COLLECTION, such as "orders" or ".*". Each has the topic
# <database>.<collection>, keyed by document key, with a tombstone for a delete:
# a compacted topic holds the collection's content. The checkpoint is in Redis,
# which must persist it.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collection_patterns: ['${MONGO_COLLECTION}']
    stream_snapshot: true
    json_marshal_mode: relaxed
    checkpoint_cache: checkpoints
    checkpoint_key: ${CHECKPOINT_KEY:kafka}
  processors:
    # A mutation would parse every body, and write it again with its fields sorted.
    - mapping: |
        # A character that Kafka does not allow in a topic becomes _ and its hex code.
        let name = @database + "." + @collection
        meta topic = if $name.re_match("^[A-Za-z0-9._-]+$") { $name } else {
          $name.split("").map_each(c -> if c.re_match("[A-Za-z0-9._-]") { c } else { "_" + c.encode("hex") }).join("")
        }
        # An update whose document had gone by lookup time: its delete follows.
        root = if metadata("document_missing") != null { deleted() } else if @operation == "delete" { "" }

output:
  redpanda:
    seed_brokers: ["${KAFKA_BROKERS:127.0.0.1:9092}"]
    topic: ${! @topic }
    key: ${! @document_key }
    metadata:
      include_patterns: ['^(operation|operation_time|event_id)$']

cache_resources:
  - label: checkpoints
    redis:
      url: ${REDIS_URL:redis://127.0.0.1:6379}
      prefix: "mongocdc:${MONGO_DATABASE}:"

metrics:
  prometheus: {}
