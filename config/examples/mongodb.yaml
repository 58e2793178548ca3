# Keeps the collections that match the pattern MONGO_COLLECTION, such as
# "orders" or ".*", equal on another deployment, byte for byte. The checkpoint is
# kept there too, so the source is only read, and any number of instances can
# share this file: one works, and the others stand by.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collection_patterns: ['${MONGO_COLLECTION}']
    stream_snapshot: true
    json_marshal_mode: bson
    checkpoint_cache: checkpoints
    checkpoint_key: replica_of_${MONGO_DATABASE}

output:
  mongodb_replica:
    url: ${REPLICA_URL:mongodb://127.0.0.1:27018}

cache_resources:
  - label: checkpoints
    mongodb:
      url: ${REPLICA_URL:mongodb://127.0.0.1:27018}
      database: mongocdc
      collection: checkpoints

metrics:
  prometheus: {}
