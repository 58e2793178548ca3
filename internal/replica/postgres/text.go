package postgres

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/mongocdc/mongocdc/internal/replica"
)

const (
	// PostgreSQL cuts a longer name in silence, so that two could become one.
	longestName = 63
	// An index entry must fit in a third of a page, about 2,700 bytes.
	longestKey = 2048
)

// fit ends a text that is too long in digits of its hash. The result is stored, so it must never change.
func fit(text string, limit, digits int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-digits-1], "") + "_" + hash(text)[:digits]
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func fitName(name string) string { return fit(name, longestName, 16) }

func identifier(t replica.Table) pgx.Identifier {
	return pgx.Identifier{fitName(t.Parent), fitName(t.Name)}
}

func quoted(t replica.Table) string { return identifier(t).Sanitize() }

func (*destination) StoredKey(key string) string { return fit(key, longestKey, 64) }

// storable returns a JSON text with U+FFFD for each \u0000, which jsonb cannot hold, and their number.
func storable(body []byte) (text []byte, replaced int64) {
	const nul = `\u0000`
	if !bytes.Contains(body, []byte(nul)) {
		return body, 0
	}
	text = bytes.Clone(body)
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' {
			continue
		}
		if bytes.HasPrefix(text[i:], []byte(nul)) {
			copy(text[i:], `\ufffd`)
			replaced++
		}
		i++ // what is escaped may be a backslash
	}
	return text, replaced
}
