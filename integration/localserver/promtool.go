package localserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Promtool returns the path of Prometheus's promtool. conda-forge's package lacks
// it, so a missing one is unpacked from Debian's into the cache folder. That needs
// no root, and starts no service as an install would.
func Promtool(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("promtool"); err == nil {
		return path, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("finding a folder for promtool: %w", err)
	}
	path := filepath.Join(cache, "mongocdc", "promtool")
	if exists(path) {
		return path, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(filepath.Dir(path), "promtool-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)

	// It is in the package prometheus up to Debian 12, and then in its own.
	cmd := exec.CommandContext(ctx, "sh", "-ec", `
		mkdir -p lists/partial
		apt() { apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" "$@"; }
		apt update
		apt download '?name("^(prometheus|promtool)$")'
		for package in *.deb; do dpkg-deb -x "$package" .; done`)
	cmd.Dir = work
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("promtool was not found, and apt-get could not fetch it: install Prometheus, and put promtool on PATH: %w\n%s", err, output)
	}
	return path, os.Rename(filepath.Join(work, "usr", "bin", "promtool"), path)
}
