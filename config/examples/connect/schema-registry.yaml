# NEEDS A FULL REDPANDA CONNECT DISTRIBUTION with the input compiled in (see
# docs/install.md): the mongocdc binary has no schema_registry_encode. Everything
# else here is linted by a test. That processor has not been run, so check its
# fields with the lint command of your distribution.
#
# As kafka.yaml, with each document encoded as Avro under the schema that the
# input gives in the metadata "schema". For Iceberg, have the broker or a sink
# connector turn these topics into tables by their registered schemas.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: ["${MONGO_COLLECTION}"]
    stream_snapshot: true
    # Values then have the types that the schema names.
    json_marshal_mode: plain
    checkpoint_cache: checkpoints
    checkpoint_key: ${CHECKPOINT_KEY:schema-registry}
  processors:
    - mapping: |
        # Kafka allows few characters in a topic and at most 249, and takes . and _ as the same.
        # A name that is not safe as it is ends in its hash, so no two collections share a topic.
        let name = @database + "." + @collection
        meta topic = if $name.re_match("^[\\w-]+\\.[\\w-]+$") && $name.length() <= 249 && !$name.re_match("--[0-9a-f]{24}$") { $name } else {
          $name.re_replace_all("[^\\w.-]+", "-").slice(0, 200) + "--" + $name.hash("sha256").encode("hex").slice(0, 24)
        }
        # An update whose document had gone by lookup time: its delete follows.
        root = if metadata("document_missing") != null { deleted() } else if @operation == "delete" { "" }

pipeline:
  processors:
    - switch:
        # A tombstone stays empty.
        - check: '@operation != "delete"'
          processors:
            - schema_registry_encode:
                url: ${SCHEMA_REGISTRY_URL:http://127.0.0.1:8081}
                subject: ${! @topic }-value
                schema_metadata: schema
                format: avro
                avro:
                  # The body is ordinary JSON. Avro's own JSON would wrap each nullable value in its type.
                  raw_json: true

output:
  # A document that could not be encoded is sent again, never written as JSON.
  reject_errored:
    redpanda:
      seed_brokers: ["${KAFKA_BROKERS:127.0.0.1:9092}"]
      topic: ${! @topic }
      key: ${! @document_key }

cache_resources:
  - label: checkpoints
    redis:
      url: ${REDIS_URL:redis://127.0.0.1:6379}
      prefix: "mongocdc:${MONGO_DATABASE}:"
