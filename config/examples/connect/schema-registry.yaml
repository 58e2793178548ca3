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
        meta topic = @database + "." + @collection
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
