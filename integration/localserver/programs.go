package localserver

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	mongodVariable  = "MONGOCDC_MONGOD"
	versionVariable = "MONGOCDC_MONGODB_VERSION"
	defaultVersion  = "8.0.23"
)

// Mongoexport returns the path of mongoexport, and installs it if need be.
func Mongoexport(ctx context.Context) (string, error) {
	return program{name: "mongoexport", spec: "mongo-tools", folder: "mongo-tools"}.find(ctx)
}

// mongoProgram returns the path of mongod or mongos.
func mongoProgram(ctx context.Context, name string) (string, error) {
	if path := os.Getenv(mongodVariable); path != "" {
		if name != "mongod" {
			path = filepath.Join(filepath.Dir(path), name)
		}
		path, err := exec.LookPath(path)
		if err != nil {
			return "", fmt.Errorf("%s does not lead to a %s: %w", mongodVariable, name, err)
		}
		return path, nil
	}
	chosen := os.Getenv(versionVariable)
	version := cmp.Or(chosen, defaultVersion)
	p := program{name: name, spec: "mongodb=" + version, folder: "mongodb-" + version}
	if chosen != "" {
		// The one on PATH may be any version.
		return p.install(ctx)
	}
	return p.find(ctx)
}

// program is an executable that conda-forge has a package for.
type program struct {
	name   string // the executable
	spec   string // the conda package
	folder string // where it is installed, under the cache folder
}

func (p program) find(ctx context.Context) (string, error) {
	if path, err := exec.LookPath(p.name); err == nil {
		return path, nil
	}
	return p.install(ctx)
}

// install returns the program's path in the cache folder, and puts it there
// first if it is missing. A conda environment cannot be moved, so it cannot be
// built aside and renamed. A marker stands beside it until it is whole instead.
func (p program) install(ctx context.Context) (string, error) {
	prefix, lock, err := lockCache(ctx, p.folder)
	if err != nil {
		return "", err
	}
	defer lock.Close()

	path, marker := filepath.Join(prefix, "bin", p.name), prefix+".unfinished"
	if exists(path) && !exists(marker) {
		return path, nil
	}
	installer, err := p.installer()
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(marker, nil, 0o600); err != nil {
		return "", err
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	fmt.Fprintf(os.Stderr, "Installing %s from conda-forge into %s\n", p.spec, prefix)
	cmd := exec.CommandContext(ctx, installer, "create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge", p.spec)
	cmd.SysProcAttr = dieWithParent() // the lock is gone with the parent
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("installing %s with %s: %w\n%s", p.spec, installer, err, output)
	}
	if !exists(path) {
		return "", fmt.Errorf("the conda-forge package %s has no %s: put one on PATH", p.spec, p.name)
	}
	return path, os.Remove(marker)
}

// lockCache returns the path of a folder in the user's cache, once no other
// process is installing into it. The caller closes the lock.
func lockCache(ctx context.Context, folder string) (string, *flock.Flock, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", nil, fmt.Errorf("finding a folder for %s: %w", folder, err)
	}
	path := filepath.Join(cache, "mongocdc", folder)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", nil, err
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return "", nil, fmt.Errorf("waiting for another install of %s: %w", folder, err)
	}
	return path, lock, nil
}

func (p program) installer() (string, error) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s was not found: put it on PATH (or name a mongod in %s), or install micromamba, mamba or conda, "+
		"and %s is then fetched from conda-forge for you", p.name, mongodVariable, p.spec)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
