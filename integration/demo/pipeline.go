package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

const patience = time.Minute

// pipeline is the binary running the example, with its messages on a pipe.
type pipeline struct {
	binary, config, url string
	checkpoints         string // a temporary folder

	process *localserver.Process // nil before the first start
	pipe    *os.File
	lines   *bufio.Reader // of pipe
}

func newPipeline(binary, config, url string) (*pipeline, error) {
	dir, err := os.MkdirTemp("", "mongocdc-demo-")
	return &pipeline{binary: binary, config: config, url: url, checkpoints: dir}, err
}

func (p *pipeline) start() error {
	p.kill()
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer writer.Close()
	p.pipe, p.lines = reader, bufio.NewReader(reader)

	cmd := exec.Command(p.binary, "run", "--log.level", "warn", p.config)
	cmd.Stdout, cmd.Stderr = writer, os.Stderr
	cmd.Env = append(cmd.Environ(),
		"MONGO_URL="+p.url, "MONGO_DATABASE="+database, "MONGO_COLLECTION="+collection,
		"CHECKPOINT_DIR="+p.checkpoints, "HTTP_ADDRESS=127.0.0.1:0")
	p.process, err = localserver.StartProcess(cmd)
	return err
}

// show prints the next message, which must have the given operation.
func (p *pipeline) show(ctx context.Context, operation string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// Ending the process ends the read.
	defer context.AfterFunc(ctx, p.process.Kill)()
	line, err := p.lines.ReadBytes('\n')
	if err != nil {
		return fmt.Errorf("no %s message came: %w", operation, errors.Join(ctx.Err(), p.process.Wait()))
	}
	var message struct {
		Operation string
		Document  json.RawMessage
	}
	if err := json.Unmarshal(line, &message); err != nil || message.Operation != operation {
		return fmt.Errorf("the next message should be the %s, but is %s", operation, line)
	}
	fmt.Printf("  %-7s %s\n", message.Operation, message.Document)
	return nil
}

func (p *pipeline) stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return p.process.Terminate(ctx)
}

func (p *pipeline) kill() {
	if p.process != nil {
		p.process.Kill()
		p.pipe.Close()
	}
}

func (p *pipeline) close() error {
	p.kill()
	return os.RemoveAll(p.checkpoints)
}
