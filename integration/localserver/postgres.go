package localserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres is a PostgreSQL server whose superuser needs no password.
type Postgres struct{ *Server }

// StartPostgres starts a server. The caller closes it.
func StartPostgres(ctx context.Context) (*Postgres, error) {
	path, err := program{name: "postgres", spec: "postgresql", folder: "postgresql"}.find(ctx)
	if err == nil {
		path, err = filepath.EvalSymlinks(path) // initdb is beside it
	}
	if err != nil {
		return nil, err
	}
	s, err := newServer(path)
	if err != nil {
		return nil, err
	}
	p, data := &Postgres{s}, filepath.Join(s.dir, "data")
	serve := unprivileged(path, "-D", data, "-p", s.port.number, "-h", loopback, "-k", "", "-c", "dynamic_shared_memory_type=mmap")
	s.path, s.args = serve[0], serve[1:]

	create := unprivileged(filepath.Join(filepath.Dir(path), "initdb"), "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	cmd := exec.CommandContext(ctx, create[0], create[1:]...)
	cmd.Dir = s.dir
	if os.Geteuid() == 0 {
		err = os.Chown(s.dir, nobody, nobody)
	}
	if err == nil {
		if output, failure := cmd.CombinedOutput(); failure != nil {
			err = fmt.Errorf("initdb: %w (under root it runs as nobody, who cannot reach root's cache: put a postgres on PATH)\n%s", failure, output)
		}
	}
	if err == nil {
		err = p.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return p, nil
}

const nobody = 65534

// unprivileged returns a command line that does not run as root, which PostgreSQL
// refuses. That user must be able to reach the program.
func unprivileged(command ...string) []string {
	if os.Geteuid() != 0 {
		return command
	}
	return append([]string{"setpriv", fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups", "--pdeathsig=KILL"}, command...)
}

// URL leads to the database postgres.
func (p *Postgres) URL() string {
	return "postgres://postgres@" + p.Address() + "/postgres?sslmode=disable"
}

// Start starts a stopped server, and waits until it has recovered.
func (p *Postgres) Start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// It will not start until the children of a killed server have ended.
	if err := retry(ctx, "starting postgres", func() error { return p.Server.Start(ctx) }); err != nil {
		return err
	}
	return retry(ctx, "connecting to postgres", func() error {
		conn, err := pgx.Connect(ctx, p.URL())
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
}

// Crash ends the server and its children at once, with no checkpoint.
func (p *Postgres) Crash() {
	_ = p.process.cmd.Process.Signal(syscall.SIGQUIT) // fails only when it has ended
	_ = p.process.Wait()
}

// Close ends the server, which then frees its shared memory, and removes its data.
func (p *Postgres) Close() error {
	p.Crash()
	return p.Server.Close()
}
