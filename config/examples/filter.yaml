# Prints the orders of one region, and a delete for one that leaves it.
# See docs/howto/filter-documents.md.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: [orders]
    filters:
      orders: '{"region": "eu"}'
    stream_snapshot: true
    json_marshal_mode: relaxed
    checkpoint_cache: checkpoints
    checkpoint_key: mongodb_cdc_checkpoint_filter
  processors:
    - mapping: 'root = "%s %s".format(@operation, content().string())'

output:
  stdout: {}

cache_resources:
  - label: checkpoints
    file:
      directory: ${CHECKPOINT_DIR:.}
