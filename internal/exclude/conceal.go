package exclude

import (
	"errors"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

// stateCodes are the errors about a server, a login or a cursor, whose text is
// not made from a document. 0 is the driver's own, such as a network error.
var stateCodes = []int32{
	0, 6, 7, 13, 18, 26, 43, 50, 59, 89, 91, 115, 133, 134, 136, 175, 189, 202, 211, 237, 262, 280, 286, 322, 323, 334,
	8000, 9001, 10107, 11600, 11601, 11602, 13435, 13436, 40324, 40573,
}

// syntaxCodes are the errors about a query's own text, unless the server says
// that they arose in running it.
var syntaxCodes = []int32{2, 9, 168}

const withheld = "[the server's text is withheld, since it may quote a value that is excluded or filtered out; the server's log has it]"

// Conceal returns err without a server's text that may quote a stored value, as
// in "Failed to parse number '4111' in $convert". Any error may, unless its code
// is known not to. The result still unwraps to err, for its code and labels.
func Conceal(err error) error {
	server, ok := errors.AsType[mongo.CommandError](err)
	if !ok || server.Message == "" || slices.Contains(stateCodes, server.Code) ||
		slices.Contains(syntaxCodes, server.Code) && !strings.Contains(server.Message, "caused by") {
		return err
	}
	return &concealedError{text: strings.ReplaceAll(err.Error(), server.Message, withheld), cause: err}
}

type concealedError struct {
	text  string
	cause error
}

func (e *concealedError) Error() string { return e.text }
func (e *concealedError) Unwrap() error { return e.cause }
