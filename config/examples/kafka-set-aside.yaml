# As kafka.yaml, but a document that Kafka can never take, such as one over the
# topic's size limit, is appended to SET_ASIDE_FILE and holds up nothing. During
# an outage, or after any other error, messages wait and none is set aside.
#
# The topic keeps the last version that fitted, until a later change that fits or
# a delete replaces it. So never replay the file, which could put an old version
# last: mend the cause, then backfill the keys that it lists.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collection_patterns: ['${MONGO_COLLECTION}']
    stream_snapshot: true
    json_marshal_mode: relaxed
    # A refused record fails the later ones of its key in the batch. With this there are none.
    ordering: strict
    checkpoint_cache: checkpoints
    checkpoint_key: ${CHECKPOINT_KEY:kafka-set-aside}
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
    fallback:
      - redpanda:
          seed_brokers: ["${KAFKA_BROKERS:127.0.0.1:9092}"]
          topic: ${! @topic }
          key: ${! @document_key }
          metadata:
            include_patterns: ['^(operation|operation_time|event_id)$']
      - switch:
          cases:
            # The output opens an error with these words only when the record itself is at fault.
            - check: '@fallback_error.has_prefix("record refused: ")'
              output:
                label: set_aside
                file:
                  path: ${SET_ASIDE_FILE:set-aside.jsonl}
                processors:
                  - log:
                      level: WARN
                      message: 'Setting aside ${! @document_key } of ${! @collection }: ${! @fallback_error }'
                  - mapping: |
                      root = """{"collection":%s,"document_key":%s,"operation":"%s","operation_time":%s,"error":%s,"document":%s}""".format(
                        @collection.format_json(), @document_key, @operation, @operation_time, @fallback_error.format_json(),
                        if @operation == "delete" { "null" } else { content().string() })
            - output:
                reject: ${! @fallback_error }

cache_resources:
  - label: checkpoints
    redis:
      url: ${REDIS_URL:redis://127.0.0.1:6379}
      prefix: "mongocdc:${MONGO_DATABASE}:"

metrics:
  prometheus: {}
