# Posts what outbox.yaml staged to DISPATCH_URL, each document's changes in
# order. The default is where inbox.yaml listens. See docs/outbox.md.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4196}

input:
  mongodb_outbox:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    lease: ${DISPATCH_LEASE:10s}

output:
  http_client:
    url: ${DISPATCH_URL:http://127.0.0.1:4197/inbox}
    verb: POST
    headers:
      Content-Type: application/json
      Idempotency-Key: ${! @message_id }
      Event-Type: ${! @event_type }
      Channel-Id: ${! @channel_id }
    # The outbox counts the attempts and does the waiting.
    retries: 0
    # A redirected POST turns into a GET, whose success would deliver nothing.
    follow_redirects: false
