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
        # Kafka allows few characters in a topic and at most 249, and takes . and _ as the same.
        # A name that is not safe as it is ends in its hash, so no two collections share a topic.
        let name = @database + "." + @collection
        meta topic = if $name.re_match("^[\\w-]+\\.[\\w-]+$") && $name.length() <= 249 && !$name.re_match("--[0-9a-f]{24}$") { $name } else {
          $name.re_replace_all("[^\\w.-]+", "-").slice(0, 200) + "--" + $name.hash("sha256").encode("hex").slice(0, 24)
        }
        # An update whose document had gone by lookup time: its delete follows.
        root = if metadata("document_missing") != null { deleted() } else if @operation == "delete" { "" }

output:
  # A message whose mapping failed is sent again, never written as it is.
  reject_errored:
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
