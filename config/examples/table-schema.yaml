# Prints each document as a row of ordinary JSON, beside the columns of its table.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: ["${MONGO_COLLECTION}"]
    stream_snapshot: true
    # Values then have the types that the schema names.
    json_marshal_mode: plain
    map_fields:
      "*": [stock]
    checkpoint_cache: checkpoints
    checkpoint_key: mongodb_cdc_checkpoint_table_schema
  processors:
    - mapping: |
        # The body of a delete is a key, and no row.
        root = if @operation == "delete" || @document_missing == "true" { deleted() } else {
          """{"columns":%s,"row":%s}""".format(
            @schema.children.map_each(c -> c.name + " " + c.type + if c.optional.or(false) { "" } else { " NOT NULL" }).format_json(no_indent: true),
            content().string())
        }

output:
  stdout: {}

cache_resources:
  - label: checkpoints
    file:
      directory: ${CHECKPOINT_DIR:.}
