# Prints the changes of a collection, and copies it whenever it is asked to.
# See docs/howto/copy-on-request.md.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: [orders]
    stream_snapshot: true
    requests:
      http_server: # on the address above, with no login
        path: /requests
        ws_path: ""
        timeout: 30s
        sync_response:
          status: ${! @status }
          headers:
            Content-Type: application/json
    json_marshal_mode: relaxed
    checkpoint_cache: checkpoints
    checkpoint_key: mongodb_cdc_checkpoint_requests
  processors:
    - mapping: 'root = "%s %s".format(@operation, content().string())'

output:
  stdout: {}

cache_resources:
  - label: checkpoints
    file:
      directory: ${CHECKPOINT_DIR:.}
