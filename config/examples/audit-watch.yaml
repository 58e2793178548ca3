# Keeps one audit record for each change of one collection, in audit of the same
# database. audit-api.yaml serves the trails. See docs/audit.md.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4198}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: ["${MONGO_COLLECTION}"]
    document_mode: change_event
    json_marshal_mode: canonical
    # Where the collection has images, they name the user of an update that left
    # updatedBy as it was. Before MongoDB 6.0, set FULL_DOCUMENT=default.
    full_document: ${FULL_DOCUMENT:when_available}
    # Audit records carry their own order.
    ordering: none
    checkpoint_cache: checkpoints
    checkpoint_key: "audit:${MONGO_COLLECTION}"

output:
  mongodb_audit:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    user_field_path: updatedBy

cache_resources:
  - label: checkpoints
    mongodb:
      url: ${MONGO_URL}
      database: ${MONGO_DATABASE}
      collection: cdc_change_stream_checkpoints
      key_field: _id
      value_field: checkpoint
