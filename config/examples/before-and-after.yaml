# Prints each change to one collection, with the document as it was before and
# after. It needs MongoDB 6.0, and images on the collection:
#
#   db.runCommand({collMod: "orders", changeStreamPreAndPostImages: {enabled: true}})
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: ["${MONGO_COLLECTION}"]
    document_mode: pre_and_post_images
    json_marshal_mode: relaxed
    checkpoint_cache: checkpoints
    checkpoint_key: mongodb_cdc_checkpoint_before_and_after
  processors:
    # The line is put together as text. Using "this" would parse the document, and sort its fields.
    - mapping: |
        let body = content().string()
        let before = if @operation == "delete" { $body } else { @document_before.or("null") }
        let after = if @operation == "delete" { "null" } else { $body }
        root = """{"after":%s,"before":%s,"operation":"%s"}""".format($after, $before, @operation)

output:
  stdout: {}

cache_resources:
  - label: checkpoints
    file:
      directory: ${CHECKPOINT_DIR:.}
