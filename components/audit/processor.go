package audit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/lint"
	"github.com/mongocdc/mongocdc/internal/store"
)

const (
	fieldMode       = "json_marshal_mode"
	fieldMaxRecords = "max_records"
	fieldTimeout    = "timeout"

	metaStatus = "audit_status"
	metaCursor = "Next-Cursor"
)

func processorSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Answers who changed one field of one document, when, and to what, from the records of the `mongodb_audit` output.").
		Description("The request is the metadata `documentKey` and `fieldPath`, and optionally `database`, `collection`, `limit` and `cursor`, "+
			"as the `http_server` input sets them from a URL. The answer replaces the body. The metadata `"+metaStatus+"` is its HTTP status, "+
			"and `"+metaCursor+"` is the `cursor` of the next page, if there is one.").
		Fields(store.Fields(defaultCollection)...).
		Fields(
			service.NewStringEnumField(fieldMode, "canonical", "relaxed", "plain").
				Description("How `fieldValue` is written.").
				Default("relaxed"),
			service.NewIntField(fieldMaxRecords).
				Description("The most records read for one page.").
				Advanced().
				Default(20_000),
			service.NewDurationField(fieldTimeout).
				Description("The longest that one page may take.").
				Default("10s"),
		)
}

func init() {
	service.MustRegisterProcessor("mongodb_audit_trail", lint.With("mongodb_audit_trail", processorSpec(), parseProcessor), newProcessor)
}

type processor struct {
	*store.Store
	mode       extjson.Mode
	maxRecords int
	timeout    time.Duration
	log        *service.Logger
}

func newProcessor(conf *service.ParsedConfig, res *service.Resources) (service.Processor, error) {
	p, err := parseProcessor(conf)
	if err != nil {
		return nil, err
	}
	p.log = res.Logger()
	keepPaths(res)
	return p, nil
}

func parseProcessor(conf *service.ParsedConfig) (*processor, error) {
	records, recordsErr := store.NewReader(conf)
	modeName, modeErr := conf.FieldString(fieldMode)
	maxRecords, maxRecordsErr := conf.FieldInt(fieldMaxRecords)
	timeout, timeoutErr := conf.FieldDuration(fieldTimeout)
	if err := errors.Join(recordsErr, modeErr, maxRecordsErr, timeoutErr); err != nil {
		return nil, err
	}
	mode, known := extjson.Modes[modeName]
	if !known {
		return nil, fmt.Errorf("%s is %q: use canonical, relaxed or plain", fieldMode, modeName)
	}
	if maxRecords < 2 || timeout <= 0 {
		return nil, fmt.Errorf("%s must be 2 or more, and %s above zero", fieldMaxRecords, fieldTimeout)
	}
	return &processor{Store: records, mode: mode, maxRecords: maxRecords, timeout: timeout}, nil
}

// Process answers every request, so that no failure can pass for an empty trail.
func (p *processor) Process(ctx context.Context, msg *service.Message) (service.MessageBatch, error) {
	body, next, err := p.answer(ctx, msg)
	status := http.StatusOK
	if bad := (badRequestError{}); errors.As(err, &bad) {
		status, body = http.StatusBadRequest, errorBody(bad.Error())
	} else if err != nil {
		p.log.Errorf("Cannot read an audit trail: %v", err)
		status, body = http.StatusServiceUnavailable, errorBody("the audit records cannot be read now: the service's log has the cause")
	}
	msg.SetBytes(body)
	msg.MetaSetMut(metaStatus, status)
	msg.MetaSet(metaCursor, next) // removes the key if there is no next page
	return service.MessageBatch{msg}, nil
}

func (p *processor) answer(ctx context.Context, msg *service.Message) (body []byte, next string, err error) {
	req, err := parseRequest(msg.MetaGet)
	if err != nil {
		return nil, "", badRequestError{err}
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	coll, err := p.Open(ctx)
	if err != nil {
		return nil, "", err
	}
	result, err := readPage(ctx, coll, req, p.maxRecords)
	if err != nil {
		return nil, "", err
	}
	body, err = renderEntries(result.entries, req.fieldID, p.mode)
	return body, result.next, err
}

func errorBody(cause string) []byte {
	return append(extjson.AppendString([]byte(`{"error":`), cause), '}')
}

func renderEntries(entries []entry, fieldID string, mode extjson.Mode) (body []byte, err error) {
	body = []byte{'['}
	for i, e := range entries {
		if i > 0 {
			body = append(body, ',')
		}
		body = extjson.AppendString(append(body, `{"fieldId":`...), fieldID)
		body = append(body, `,"fieldValue":`...)
		if e.value.IsZero() {
			body = append(body, "null"...)
		} else if body, err = extjson.AppendValue(body, e.value, mode); err != nil {
			return nil, err
		}
		body = extjson.AppendString(append(body, `,"updatedBy":`...), e.user)
		body = e.at.UTC().AppendFormat(append(body, `,"updatedAt":`...), `"2006-01-02T15:04:05.000Z"`)
		if e.partial {
			body = append(body, `,"partial":true`...)
		}
		body = append(body, '}')
	}
	return append(body, ']'), nil
}
