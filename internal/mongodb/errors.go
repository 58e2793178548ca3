package mongodb

import (
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/internal/exclude"
)

const (
	codeUnauthorized        = 13
	codeNamespaceNotFound   = 26
	codeCommandNotFound     = 59
	codeCommandNotSupported = 115
	codeAtlasRestriction    = 8000
	codeUnknownStage        = 40324
)

// HasCode reports whether err is a server error with one of the codes.
func HasCode(err error, codes ...int) bool {
	var serverErr mongo.ServerError
	return errors.As(err, &serverErr) && slices.ContainsFunc(codes, serverErr.HasErrorCode)
}

// Refused reports whether asking again would be no use: the server lacks the
// command or the collection, or the user lacks the privilege.
func Refused(err error) bool {
	return HasCode(err, codeUnauthorized, codeNamespaceNotFound, codeCommandNotFound, codeCommandNotSupported, codeAtlasRestriction, codeUnknownStage)
}

// Conceal returns an error that quotes no excluded value, and none of a document
// outside its filter. Every error from a read of documents must pass through it.
func (o *Options) Conceal(err error) error {
	if len(o.Filters) > 0 {
		return exclude.Conceal(err)
	}
	return o.Exclusions.Conceal(err)
}

// Explain adds the cure to an error that a missing privilege or an unsupported deployment caused.
func (s *Source) Explain(err error) error {
	if HasCode(err, codeUnauthorized) && s.WatchesDeployment() {
		return fmt.Errorf("%w; database_patterns watches the whole deployment, so log in as a user who has the role `readAnyDatabase` on database \"admin\"", err)
	}
	if HasCode(err, codeUnauthorized) {
		return fmt.Errorf("%w; log in as a user who has the role `read` on database %q", err, s.Database.Name())
	}
	if err != nil {
		return s.Connection.ExplainUnsupported(err)
	}
	return nil
}
