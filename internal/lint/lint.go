// Package lint makes the linter refuse what a component's own parser refuses,
// so that lint and run share one set of rules.
package lint

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// ErrFile marks the error of a file that cannot be read here, but may be there
// where the pipeline runs. An *fs.PathError needs no mark.
var ErrFile = errors.New("check that the file exists, and that this user may read it")

// FieldError is a fault in the value of one field, whatever the others hold.
type FieldError struct {
	// Field is a dotted name.
	Field string
	Err   error
}

func (e *FieldError) Error() string { return "field " + e.Field + ": " + e.Err.Error() }
func (e *FieldError) Unwrap() error { return e.Err }

// With gives spec a rule that reports each of the errors that parse joins. parse
// must start nothing, use no network or resource, and quote no secret. Call it
// where the component is registered, with a name that no other call has.
//
// A rule can only be Bloblang, so parse is registered as a Bloblang function.
func With[T any](name string, spec *service.ConfigSpec, parse func(*service.ParsedConfig) (T, error)) *service.ConfigSpec {
	function := "lint_" + name
	about := bloblang.NewPluginSpec().
		Description("Lists what is wrong with the fields of `" + name + "`. The linter calls it.").
		Param(bloblang.NewAnyParam("fields"))
	bloblang.MustRegisterFunctionV2(function, about, func(args *bloblang.ParsedParams) (bloblang.Function, error) {
		fields, err := args.Get("fields")
		return func() (any, error) {
			text, err := yaml.Marshal(fields)
			if err != nil {
				return nil, err
			}
			lints := []any{}
			// Benthos reports a missing field itself.
			if parsed, err := spec.ParseYAML(string(text), nil); err == nil {
				_, err = parse(parsed)
				for _, fault := range split(err) {
					if isCertain(fault, fields) {
						lints = append(lints, fault.Error())
					}
				}
			}
			return lints, nil
		}, err
	})
	return spec.LintRule("root = " + function + "(this)")
}

// split undoes errors.Join.
func split(err error) (faults []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	switch {
	case err == nil:
		return nil
	case !ok || !strings.Contains(err.Error(), "\n"): // fmt.Errorf may wrap several too
		return []error{err}
	}
	for _, part := range joined.Unwrap() {
		faults = append(faults, split(part)...)
	}
	return faults
}

// isCertain reports whether a fault would also arise where the pipeline runs,
// which may have files and variables that the linter lacks.
func isCertain(fault error, fields any) bool {
	if errors.Is(fault, ErrFile) || errors.As(fault, new(*fs.PathError)) {
		return false
	}
	// Benthos replaces an unset variable with nothing, and tells a rule neither
	// that nor its flags.
	if !slices.ContainsFunc(os.Args, skipsVariables) {
		return true
	}
	inField, ok := errors.AsType[*FieldError](fault)
	if !ok {
		return false
	}
	for name := range strings.SplitSeq(inField.Field, ".") {
		object, _ := fields.(map[string]any)
		fields = object[name]
	}
	return !hasBlank(fields)
}

func skipsVariables(arg string) bool {
	flag := strings.TrimLeft(strings.TrimSuffix(arg, "=true"), "-")
	return flag == "skip-env-var-check"
}

// hasBlank reports whether any part of a value may be an unset variable.
func hasBlank(value any) bool {
	switch v := value.(type) {
	case []any:
		return len(v) == 0 || slices.ContainsFunc(v, hasBlank)
	case map[string]any:
		for name, member := range v {
			if name == "" || hasBlank(member) {
				return true
			}
		}
		return false
	}
	return value == nil || value == "" || value == 0
}
