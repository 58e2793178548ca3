# Prints only the approved fields of each document. One that is added later stays out.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: ["${MONGO_COLLECTION}"]
    stream_snapshot: true
    json_marshal_mode: relaxed
    include_fields:
      "*": [name, address.city, cards.kind]
    checkpoint_cache: checkpoints
    checkpoint_key: mongodb_cdc_checkpoint_include_fields

output:
  stdout: {}

cache_resources:
  - label: checkpoints
    file:
      directory: ${CHECKPOINT_DIR:.}
