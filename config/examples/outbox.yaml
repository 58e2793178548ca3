# Stages each change of one collection exactly once, in outbox_messages of the
# same database. outbox-dispatch.yaml sends the records on. See docs/outbox.md.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: ["${MONGO_COLLECTION}"]
    document_mode: change_event
    json_marshal_mode: relaxed
    # A document's next change goes out only once the last is staged.
    ordering: strict
    checkpoint_cache: checkpoints
    checkpoint_key: "outbox:${CAPTURE_ID:mongocdc}:${MONGO_COLLECTION}"

output:
  mongodb_outbox:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    capture_id: ${CAPTURE_ID:mongocdc}
    headers:
      database: ${! @database }
      document_key: ${! @document_key }
      operation_time: ${! @operation_time }

cache_resources:
  - label: checkpoints
    mongodb:
      url: ${MONGO_URL}
      database: ${MONGO_DATABASE}
      collection: cdc_change_stream_checkpoints
      key_field: _id
      value_field: checkpoint
