# Keeps a PostgreSQL table equal to each collection that matches the pattern
# MONGO_COLLECTION, such as "orders" or ".*". The table is
# <database>.<collection>, and is created if it is missing. The checkpoint is in
# CHECKPOINT_DIR, which must outlive the process.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collection_patterns: ['${MONGO_COLLECTION}']
    stream_snapshot: true
    json_marshal_mode: plain
    checkpoint_cache: checkpoints
    checkpoint_key: postgres

output:
  postgres_replica:
    url: ${POSTGRES_URL:postgres://127.0.0.1:5432/postgres}

cache_resources:
  - label: checkpoints
    file:
      directory: ${CHECKPOINT_DIR:.}
