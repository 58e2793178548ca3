package knownkeys

import (
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/text/unicode/norm"
)

// watchedStrings is enough, since a destination that respells does so throughout.
const watchedStrings = 100

// spellings watches for some of the source's string _ids in a listing. A column
// that pads its text or changes its case makes every key look deleted, and would
// match each of those deletes to a live row. The map's keys are folded.
type spellings map[string]*spelling

type spelling struct {
	stored, respelled string
	listed, varied    bool
}

func fold(text string) string {
	return norm.NFC.String(strings.ToLower(strings.Join(strings.Fields(text), " ")))
}

func watch(held []bson.RawValue) spellings {
	watched := spellings{}
	for _, id := range held {
		if text, isText := id.StringValueOK(); isText {
			watched[fold(text)] = &spelling{stored: text}
		}
	}
	return watched
}

func (watched spellings) note(id bson.RawValue) {
	text, isText := id.StringValueOK()
	if !isText {
		return
	}
	switch s := watched[fold(text)]; {
	case s == nil:
	case s.stored == text:
		s.listed = true
	default:
		s.respelled, s.varied = text, true
	}
}

// doubt reports a watched _id that is listed only in another spelling.
func (watched spellings) doubt() error {
	for _, s := range watched {
		if s.varied && !s.listed {
			return fmt.Errorf("it lists the _id %+.200q where the collection has %+.200q, so spaces, case or accents may have been changed", s.respelled, s.stored)
		}
	}
	return nil
}
