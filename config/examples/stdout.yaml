# Prints the documents of one collection, and then each change to it, as lines
# of JSON. The checkpoint is a file in CHECKPOINT_DIR: delete it to start over.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: ["${MONGO_COLLECTION}"]
    stream_snapshot: true
    json_marshal_mode: relaxed
    checkpoint_cache: checkpoints
    checkpoint_key: mongodb_cdc_checkpoint_stdout
  processors:
    # The line is put together as text. Using "this" would parse the document, and sort its fields.
    - mapping: |
        # An update whose document had gone by the time it was looked up.
        let missing = if @document_missing == "true" { ""","document_missing":"true",""" } else { "," }
        root = """{"collection":%s,"document":%s%s"operation":"%s"}""".format(
          @collection.format_json(escape_html: false), content().string(), $missing, @operation)

output:
  stdout: {}

cache_resources:
  - label: checkpoints
    file:
      directory: ${CHECKPOINT_DIR:.}
