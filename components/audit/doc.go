// Package audit registers the mongodb_audit output, which keeps one record for
// each change, and the mongodb_audit_trail processor, which reads the history of
// one field from those records. Capture and HTTP are left to the pipeline.
package audit
