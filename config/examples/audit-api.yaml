# Serves GET /auditrecords/{documentKey}/{fieldPath} from the records of
# audit-watch.yaml. It has no login: read docs/audit.md on TLS and basic auth
# before you set HTTP_ADDRESS to anything but loopback.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4199}

input:
  http_server:
    # The key takes everything up to the last slash, so it may hold slashes itself.
    path: /auditrecords/{documentKey:(?s:.+)}/{fieldPath}
    ws_path: ""
    allowed_verbs: [GET]
    timeout: 30s
    sync_response:
      status: ${! @audit_status }
      headers:
        Content-Type: application/json
        Cache-Control: no-store
      metadata_headers:
        include_patterns: [^Next-Cursor$]

pipeline:
  # Requests answered at once; they mostly wait for MongoDB.
  threads: 16
  processors:
    - mongodb_audit_trail:
        url: ${MONGO_URL}
        database: ${MONGO_DATABASE}

output:
  sync_response: {}
