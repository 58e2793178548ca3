# Appends to a file what has happened since the last run, and exits. The first
# run copies the collection. See docs/howto/run-as-a-job.md.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: [orders]
    stream_snapshot: true
    stop_when: caught_up
    json_marshal_mode: relaxed
    checkpoint_cache: checkpoints
    checkpoint_key: mongodb_cdc_checkpoint_nightly
  processors:
    - mapping: 'root = "{\"operation\":%q,\"document\":%s}".format(@operation, content().string())'

output:
  file:
    path: ${OUTPUT_FILE:orders.jsonl}
    codec: lines

cache_resources:
  - label: checkpoints
    file:
      directory: ${CHECKPOINT_DIR:.}
