package distribution_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// refusal runs a command on a pipeline whose input has the given fields. It
// returns the output if the command failed, and otherwise "".
func refusal(t *testing.T, fields string, args ...string) string {
	t.Helper()
	file := writeFile(t, t.TempDir(), "pipeline.yaml", "input: {mongodb_cdc: {checkpoint_cache: c, %s}}", fields)
	output, err := exec.CommandContext(t.Context(), harness.Binary(t), append(args, file)...).CombinedOutput()
	require.NotContains(t, string(output), "QZ", "a secret was printed")
	if err == nil {
		return ""
	}
	require.NotEmpty(t, output)
	return string(output)
}

func TestLintRefusesWhatRunRefuses(t *testing.T) {
	t.Parallel()
	const (
		server = "url: 'mongodb://u:QZ@127.0.0.1:1', database: shop, "
		valid  = server + "collections: [a], "
	)
	for fields, want := range map[string]string{
		server:                                "name at least one collection",
		server + "collection_patterns: ['*']": "is not an RE2 pattern",
		"url: 'u:QZ@127.0.0.1', database: shop, collections: [a]": "must start with",
		valid + "checkpoint_interval: 5":                          "missing unit",
		valid + "checkpoint_limit: many":                          "checkpoint_limit",
		valid + "stream_snapshot: maybe":                          "stream_snapshot",
		valid + "exclude_fields: {b: [ssn]}":                      "is not captured",
		valid + "exclude_fields: {a: ['ssn, pin']}":               "an entry of its own",
		valid + "exclude_fields: {a: [ssn], a: [pin]}":            "already defined",
		valid + "aws: {enabled: true, secret: QZ}":                "is required beside",
	} {
		for _, command := range []string{"lint", "run"} {
			assert.Contains(t, refusal(t, fields, command), want, command)
		}
	}
	assert.Empty(t, refusal(t, valid+"gap_repair: {known_keys: {file: {paths: [absent]}}}", "lint"))
}

func TestLintNeedsNeitherTheVariablesNorTheFilesOfProduction(t *testing.T) {
	t.Parallel()
	const unset = `url: "mongodb://${NO_USER}:${NO_PASSWORD}@${NO_HOST}/", database: "${NO_DATABASE}",
  collections: [ ${NO_COLLECTION} ], exclude_fields: {users: [ssn]}`
	assert.Contains(t, refusal(t, unset, "lint"), "NO_HOST")
	assert.Empty(t, refusal(t, unset, "lint", "--skip-env-var-check"))
	assert.Contains(t, refusal(t, unset+", checkpoint_interval: 5", "lint", "--skip-env-var-check"), "missing unit")
	assert.Empty(t, refusal(t, "url: 'mongodb://127.0.0.1/?tlsCAFile=absent.pem', database: shop, collections: [a]", "lint"))
}

// Those that read no file and end by themselves are run. Of the others, the
// command and its flags must exist.
func TestHelpSuggestsOnlyCommandsThatWork(t *testing.T) {
	t.Parallel()
	binary, dir := harness.Binary(t), t.TempDir()
	help := run(t, dir, nil, binary, "--help")
	_, commands, _ := strings.Cut(help, "COMMANDS:")
	for _, command := range regexp.MustCompile(`(?m)^   ([a-z]+) `).FindAllStringSubmatch(commands, -1) {
		help += run(t, dir, nil, binary, command[1], "--help")
	}
	path := []string{"PATH=" + filepath.Dir(binary) + string(os.PathListSeparator) + os.Getenv("PATH")}

	ran := 0
	for _, line := range regexp.MustCompile(`(?m)^     (mongocdc .*)$`).FindAllStringSubmatch(help, -1) {
		words := strings.Fields(line[1])
		if words[1] == "create" || words[1] == "list" || strings.Contains(line[1], "echo --set") {
			run(t, dir, path, "sh", "-c", line[1])
			ran++
			continue
		}
		usage := run(t, dir, nil, binary, words[1], "--help")
		for _, word := range words {
			if strings.HasPrefix(word, "-") {
				assert.Contains(t, usage, word+" ", line[1])
			}
		}
	}
	assert.GreaterOrEqual(t, ran, 8)
}
