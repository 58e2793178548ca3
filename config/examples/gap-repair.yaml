# Mirrors one collection into a folder, a file for each document, and heals the
# mirror by itself when the oplog has rolled past the checkpoint: it reads the
# documents again, and deletes what has gone. See docs/recovery.md.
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
      # A document without this field is always read again, so the default skips none.
      # Name a date that every write sets, such as updatedAt, to read only what changed.
      changed_at:
        "*": ${CHANGED_AT_FIELD:no_such_field}
      known_keys:
        file:
          paths: ["${MIRROR_DIR:mirror}/*.json"]
          scanner:
            to_the_end: {}
        processors:
          - mapping: root = this.key

pipeline:
  processors:
    # After a step fails, try skips the rest, and the output has the message sent again.
    - try:
        # The file is put together as text. Using "this" would parse the document, and sort its fields.
        - mapping: |
            meta file = @document_key.hash("sha256").encode("hex") + ".json"
            # The key is kept as a string, so that it is listed exactly as it was emitted.
            root = if @document_missing == "true" { deleted() } else {
              """{"document":%s,"key":%s}""".format(content().string(), @document_key.format_json(escape_html: false))
            }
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
