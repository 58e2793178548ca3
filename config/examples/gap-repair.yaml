# Mirrors one collection into a folder, a file for each document, and heals the
# mirror by itself when the oplog has rolled past the checkpoint: it reads again
# what changed in the gap, and deletes what has gone. See docs/recovery.md.
#
# Create the folder first: mkdir mirror
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: ["${MONGO_COLLECTION}"]
    stream_snapshot: true
    snapshot_order: interleaved
    json_marshal_mode: relaxed
    # The switch below splits each batch, so a document may be in it only once.
    ordering: strict
    checkpoint_cache: checkpoints
    checkpoint_key: mongodb_cdc_checkpoint_gap_repair
    gap_repair:
      changed_at:
        "*": ${CHANGED_AT_FIELD:updatedAt}
      known_keys:
        file:
          paths: ["${MIRROR_DIR:mirror}/*.json"]
          scanner:
            to_the_end: {}
        processors:
          - mapping: root = this.key

pipeline:
  processors:
    - mapping: |
        meta file = @document_key.hash("sha256").encode("hex") + ".json"
        # The key is kept as text, so that it is listed exactly as it was emitted.
        root = if @document_missing == "true" { deleted() } else { {"key": @document_key, "document": this} }
    # A delete is written too, because removing a file that is not there fails.
    - cache: {resource: mirror, operator: set, key: "${! @file }", value: "${! content() }"}
    - switch:
        - check: '@operation == "delete"'
          processors:
            - cache: {resource: mirror, operator: delete, key: "${! @file }"}

output:
  reject_errored:
    drop: {}

cache_resources:
  - label: mirror
    file:
      directory: ${MIRROR_DIR:mirror}
  - label: checkpoints
    file:
      directory: ${CHECKPOINT_DIR:.}
