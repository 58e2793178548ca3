# Prints users and their changes, but not the updates that only record activity.
# See docs/howto/ignore-updates.md.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: [users]
    ignore_updates:
      users: [last_seen, "devices.*.pinged_at"]
    stream_snapshot: true
    json_marshal_mode: relaxed
    checkpoint_cache: checkpoints
    checkpoint_key: mongodb_cdc_checkpoint_ignore_updates
  processors:
    - mapping: 'root = "%s %s".format(@operation, content().string())'

output:
  stdout: {}

cache_resources:
  - label: checkpoints
    file:
      directory: ${CHECKPOINT_DIR:.}
