package localserver

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// bareMachine has nothing on PATH and an empty cache. It returns PATH's folder.
func bareMachine(t *testing.T) string {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv(mongodVariable, "")
	t.Setenv(versionVariable, "")
	return bin
}

func writeScript(t *testing.T, dir, name, body string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\nPATH=/bin:/usr/bin\n"+body), 0o700))
	return path
}

// installs is an installer's body: $4 is the prefix, and $8 the package.
const installs = `mkdir -p "$4/bin" && echo "$8" >> "$4/bin/mongod" && echo >> "$0.runs"` + "\n"

func TestSaysHowToGetAMissingServer(t *testing.T) {
	bareMachine(t)
	_, err := Start(t.Context(), Options{})
	require.ErrorContains(t, err, "mongod was not found")
	require.ErrorContains(t, err, "micromamba")
}

func TestChoosesTheNamedBinaryThenTheNamedVersionThenPath(t *testing.T) {
	bin := bareMachine(t)
	writeScript(t, bin, "conda", installs)
	found := func(name string) string {
		path, err := mongoProgram(t.Context(), name)
		require.NoError(t, err)
		return path
	}

	onPath := writeScript(t, bin, "mongod", "")
	assert.Equal(t, onPath, found("mongod"))

	t.Setenv(versionVariable, "7.0.34")
	assert.Contains(t, found("mongod"), "mongocdc/mongodb-7.0.34/bin/mongod")

	own := t.TempDir()
	t.Setenv(mongodVariable, writeScript(t, own, "mongod-8", ""))
	assert.Equal(t, filepath.Join(own, "mongod-8"), found("mongod"))
	_, err := mongoProgram(t.Context(), "mongos")
	require.ErrorContains(t, err, mongodVariable)
	assert.Equal(t, writeScript(t, own, "mongos", ""), found("mongos"))
}

func TestRedoesAnUnfinishedInstallOnce(t *testing.T) {
	bin := bareMachine(t)
	writeScript(t, bin, "micromamba", installs+"echo disk full; exit 1")
	_, err := mongoProgram(t.Context(), "mongod")
	require.ErrorContains(t, err, "disk full")

	installer := writeScript(t, bin, "micromamba", installs)
	var group errgroup.Group
	for range 4 {
		group.Go(func() error {
			path, err := mongoProgram(t.Context(), "mongod")
			content, _ := os.ReadFile(path)
			assert.Equal(t, "mongodb="+defaultVersion+"\n", string(content))
			return err
		})
	}
	require.NoError(t, group.Wait())
	runs, err := os.ReadFile(installer + ".runs")
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(string(runs), "\n"), "the failed install and one more")
}

func TestShowsWhyAServerDidNotStart(t *testing.T) {
	writeScript(t, bareMachine(t), "mongod", "echo this CPU lacks AVX; exit 3")
	_, err := Start(t.Context(), Options{})
	require.ErrorContains(t, err, "exit status 3")
	require.ErrorContains(t, err, "this CPU lacks AVX")
}
