# Prints the orders of every tenant, where each has a database of its own. A new
# tenant is captured from its first write. See docs/howto/many-databases.md.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database_patterns: ["${TENANT_PREFIX:tenant_}.*"]
    collections: [orders]
    stream_snapshot: true
    json_marshal_mode: relaxed
    checkpoint_cache: checkpoints
    checkpoint_key: mongodb_cdc_checkpoint_tenants
  processors:
    - mapping: 'root = "%s %s %s".format(@database, @operation, content().string())'

output:
  stdout: {}

cache_resources:
  - label: checkpoints
    file:
      directory: ${CHECKPOINT_DIR:.}
