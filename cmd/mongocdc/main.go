package main

import (
	"context"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	_ "go.mongodb.org/mongo-driver/v2/mongo"
)

func main() { service.RunCLI(context.Background()) }
