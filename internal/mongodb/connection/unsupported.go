package connection

import (
	"fmt"
	"strings"
)

// unsupportedHosts maps the host names of services that speak MongoDB's protocol, but
// have another change stream, to what they are called.
var unsupportedHosts = map[string]string{
	".docdb.amazonaws.com":         "Amazon DocumentDB",
	".docdb-elastic.amazonaws.com": "Amazon DocumentDB",
	".cosmos.azure.com":            "Azure Cosmos DB",
	".documents.azure.com":         "Azure Cosmos DB",
}

// ExplainUnsupported leads err with what is unsupported about the deployment, if anything.
func (c Config) ExplainUnsupported(err error) error {
	// The driver keeps only the text of a refused handshake.
	if strings.Contains(err.Error(), "apiVersion parameter is required") {
		return fmt.Errorf("MongoDB at %s has requireApiVersion on, which is not supported: turn that server parameter off", c.Hosts())
	}
	for domain, service := range unsupportedHosts {
		if strings.Contains(strings.ToLower(c.Hosts()), domain) {
			return fmt.Errorf("%s is not supported, since it is not MongoDB and has another change stream: %w", service, err)
		}
	}
	return err
}
