package connection

import "github.com/redpanda-data/benthos/v4/public/service"

// PasswordField declares an optional secret that a user makes up, and which may
// therefore be all digits. Benthos prints such a one in an error when it fails to
// hide it, so a lint must come first; and a lint sees the type that YAML gave a
// value only on an untyped field.
func PasswordField(name string) *service.ConfigField {
	return service.NewAnyField(name).
		Default("").
		Secret().
		LintRule(`root = if this.type() != "string" { ["field ` + name + ` must be a string: put it in quotes"] }`)
}
