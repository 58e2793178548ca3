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
    - mapping: |
        root.operation = @operation
        root.before = match {
          @operation == "insert" => null
          @operation == "delete" => this
          _ => @document_before.parse_json(use_number: true)
        }
        root.after = if @operation == "delete" { null } else { this }

output:
  stdout: {}

cache_resources:
  - label: checkpoints
    file:
      directory: ${CHECKPOINT_DIR:.}
