package extjson_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

type corpusFile struct {
	Valid []struct {
		Description    string
		CanonicalBSON  string `json:"canonical_bson"`
		DegenerateBSON string `json:"degenerate_bson"`
		Canonical      string `json:"canonical_extjson"`
		Relaxed        string `json:"relaxed_extjson"`
	}
	DecodeErrors []struct{ Description, BSON string }
}

// TestCorpus runs MongoDB's BSON corpus, whose licence keeps it out of this repository.
func TestCorpus(t *testing.T) {
	folder := os.Getenv("BSON_CORPUS")
	if folder == "" {
		t.Skip("set BSON_CORPUS to the folder source/bson-corpus/tests of github.com/mongodb/specifications")
	}
	files, err := filepath.Glob(filepath.Join(folder, "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, files, "BSON_CORPUS holds no .json file")

	for _, path := range files {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			var file corpusFile
			require.NoError(t, json.Unmarshal(text, &file))

			for _, c := range file.Valid {
				for _, source := range []string{c.CanonicalBSON, c.DegenerateBSON} {
					if source == "" {
						continue
					}
					doc := unhex(t, source)
					require.Equal(t, tokens(t, c.Canonical), tokens(t, encode(t, doc, extjson.Canonical)), c.Description)
					if c.Relaxed != "" {
						require.Equal(t, tokens(t, c.Relaxed), tokens(t, encode(t, doc, extjson.Relaxed)), c.Description)
					}
					require.True(t, json.Valid([]byte(encode(t, doc, extjson.Plain))), c.Description)
				}
			}
			for _, c := range file.DecodeErrors {
				for _, mode := range modes {
					out, err := extjson.AppendDocument(nil, unhex(t, c.BSON), mode)
					// A server stores these two faults, so refusing them would stop a stream for good.
					if strings.Contains(c.Description, "UTF-8") || strings.Contains(c.Description, "subtype 0x02") {
						require.NoError(t, err, c.Description)
						require.True(t, json.Valid(out), c.Description)
					} else {
						require.ErrorIs(t, err, extjson.ErrMalformed, c.Description)
					}
				}
			}
		})
	}
}

func unhex(t *testing.T, text string) []byte {
	data, err := hex.DecodeString(text)
	require.NoError(t, err)
	return data
}

// tokens sets aside spacing and the choice of escapes, but not key order or digits.
func tokens(t *testing.T, text string) (all []json.Token) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err, text)
		all = append(all, token)
	}
}
