package audit

import (
	"reflect"

	"github.com/gorilla/mux"
	"github.com/redpanda-data/benthos/v4/public/service"
)

// keepPaths stops the router of Benthos's HTTP server from cleaning paths. It
// would redirect a request for the key "/home", escaped or not, to the trail of
// "home", and the request that follows cannot be told from one for "home".
//
// Benthos has no setting for this, hence the reflection. It finds no router where
// the caller serves HTTP itself, as with a StreamBuilder.
func keepPaths(res *service.Resources) {
	value := reflect.ValueOf(res)
	for _, field := range []string{"mgr", "apiReg", "mux"} {
		for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
			value = value.Elem()
		}
		if value.Kind() != reflect.Struct {
			return
		}
		value = value.FieldByName(field)
	}
	if value.IsValid() && value.Type() == reflect.TypeFor[*mux.Router]() {
		(*mux.Router)(value.UnsafePointer()).SkipClean(true)
	}
}
