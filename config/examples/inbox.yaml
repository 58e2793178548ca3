# Takes messages at POST /inbox and skips those whose Idempotency-Key has a
# receipt in inbox_receipts. See docs/inbox.md.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4197}

input:
  http_server:
    path: /inbox
    ws_path: ""
    timeout: 30s

pipeline:
  processors:
    # The lookup overwrites the body, so it is put aside. A branch would reorder
    # its keys, and the exists operator would take an outage for "no receipt".
    - mapping: |
        root = if metadata("Idempotency-Key").or("") == "" { throw("the Idempotency-Key header is missing") }
        meta inbox_body = content()
    - try:
        - cache:
            resource: receipts
            operator: get
            key: ${! metadata("Idempotency-Key") }
        - mapping: root = deleted()
    - switch:
        - check: error().has_suffix("key does not exist")
          processors:
            - catch:
                - mapping: |
                    root = @inbox_body
                    meta inbox_body = deleted()

output:
  # A message whose receipt could not be looked for is refused, not guessed at.
  reject_errored:
    broker:
      # The receipt is written only after the first output has succeeded.
      pattern: fan_out_sequential_fail_fast
      outputs:
        # Put your own output here.
        - file:
            path: ${INBOX_FILE:inbox.jsonl}
            codec: lines
        - cache:
            target: receipts
            key: ${! metadata("Idempotency-Key") }
          processors:
            - mapping: root = now()

cache_resources:
  - label: receipts
    mongodb:
      url: ${MONGO_URL}
      database: ${MONGO_DATABASE}
      collection: inbox_receipts
      key_field: _id
      value_field: receivedAt
