package exclude_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/internal/exclude"
)

func TestConcealKeepsAllButATextThatMayQuoteAValue(t *testing.T) {
	for _, server := range []mongo.CommandError{
		{Code: 241, Name: "ConversionFailure", Message: "Failed to parse number 'secret'"},
		{Code: 2, Name: "BadValue", Message: "Executor error :: caused by :: secret"},
		{Code: 987654, Name: "NotYetInvented", Message: "secret"},
	} {
		err := exclude.Conceal(exclude.Conceal(fmt.Errorf("cannot copy: %w; try again", server)))
		require.Regexp(t, `^cannot copy: \(`+server.Name+`\) \[.*withheld.*\]; try again$`, err.Error())
		require.NotContains(t, err.Error(), "secret")
		require.ErrorAs(t, err, new(mongo.CommandError))
	}
	for _, server := range []mongo.CommandError{
		{Code: 13, Message: "not authorized"}, {Code: 2, Message: "unknown top level operator: $bad"}, {Message: "connection reset"},
	} {
		require.EqualError(t, exclude.Conceal(server), server.Error())
	}
	require.NoError(t, exclude.Conceal(nil))
}
