package connection

import (
	"cmp"
	"fmt"
	"strings"
)

const (
	useTLSInsecure = "use tlsCAFile to trust the server's certificate, or tlsInsecure=true to check neither it nor its host name"
	useSelection   = "use serverSelectionTimeoutMS"
	useProxy       = "use a tunnel, with directConnection=true"
)

// substitutes says, by the lower-case name of an option that other drivers have
// and this one ignores, what to use in its place.
var substitutes = map[string]string{
	"tlsallowinvalidcertificates": useTLSInsecure,
	"tlsallowinvalidhostnames":    useTLSInsecure,
	"sslallowinvalidcertificates": useTLSInsecure,
	"sslinvalidhostnameallowed":   useTLSInsecure,
	"sslvalidate":                 useTLSInsecure,
	"ssl_cert_reqs":               useTLSInsecure,
	"ssl_ca_certs":                "use tlsCAFile",
	"sslca":                       "use tlsCAFile",
	"sockettimeoutms":             "use timeoutMS, which bounds each operation",
	"wtimeoutms":                  "use timeoutMS, which bounds each operation",
	"waitqueuetimeoutms":          "use timeoutMS, which bounds each operation",
	"waitqueuemultiple":           "use maxPoolSize",
	"serverselectiontryonce":      useSelection,
	"slaveok":                     "use readPreference=secondaryPreferred",
	"gssapiservicename":           "use authMechanismProperties=SERVICE_NAME:name",
	"uuidrepresentation":          "remove it, since binary values are passed on as they are stored",
	"proxyhost":                   useProxy,
	"proxyport":                   useProxy,
	"proxyusername":               useProxy,
	"proxypassword":               useProxy,
}

// Warnings names the options of the URL that have no effect.
func (c Config) Warnings() (warnings []string) {
	// What follows a secret may be its tail, cut off at an unescaped & or ;.
	afterSecret := false
	for i, option := range c.url.options {
		name, _, _ := strings.Cut(option, "=")
		lower := strings.ToLower(name)
		cure, known := substitutes[lower]
		if parsed, err := parseOption(option); known || err == nil && len(parsed.UnknownOptions) > 0 {
			if afterSecret && !known {
				name = fmt.Sprintf("number %d", i+1)
			}
			warnings = append(warnings, fmt.Sprintf("The MongoDB driver ignores option %s of url: %s", name, cmp.Or(cure, "correct its name, or remove it")))
		}
		afterSecret = afterSecret || strings.Contains(lower, "password") || lower == "authmechanismproperties"
	}
	return warnings
}
