package checkpoint

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Keys describes the log of remembered keys, which lies beside the checkpoint in
// the cache. Only Left is kept where no keys are remembered.
type Keys struct {
	Status KeysStatus `json:"status"`
	// The keys from First to End count. The pieces from Oldest up to First are
	// still to be deleted, and the log may go on past End.
	Oldest int64    `json:"oldest"`
	First  cdc.Mark `json:"first"`
	End    cdc.Mark `json:"end"`
	// Stale counts, roughly, the keys that are deleted or in the log twice.
	Stale int64 `json:"stale,omitempty"`
	// CopiedBy is a cluster time by which the last copy had ended. A change up to
	// then may be of a document that was gone before the copy could see its key.
	CopiedBy cdc.Time `json:"copied_by,omitzero"`
	// LateUntil is set during a replay, to where that began. A late message may have
	// put back a row whose key is forgotten, and that no change up to then names.
	LateUntil cdc.Time `json:"late_until,omitzero"`
	// Relist asks for the source's keys to be listed anew.
	Relist bool `json:"relist,omitempty"`
	// Left holds the collections that have gone and whose rows have stayed.
	Left NameSet `json:"left,omitempty"`
	// Lossy says that rows may exist whose keys no listing brings back.
	Lossy bool `json:"lossy,omitempty"`
}

// KeysStatus says whether the log has every key that the destination holds.
type KeysStatus string

// The statuses.
const (
	// NoKeys: no keys are remembered.
	NoKeys KeysStatus = ""
	// Complete: the log has every key.
	Complete KeysStatus = "complete"
	// Building: the log lacks keys until the source's are listed.
	Building KeysStatus = "building"
	// Full: it has outgrown remembered_keys, and takes no more.
	Full KeysStatus = "full"
)

// Whole reports whether the log names every row that the destination may hold.
func (k *Keys) Whole() bool { return k.Status == Complete && !k.Lossy && k.LateUntil.IsZero() }

// Bytes returns the size of the keys that count.
func (k *Keys) Bytes() int64 { return k.End.Bytes - k.First.Bytes }

// Count returns their number.
func (k *Keys) Count() int64 { return k.End.Keys - k.First.Keys }

// NameSet is a Bloom filter of namespaces, so that collections which come and go
// do not make the checkpoint grow. A false match only costs a sweep.
type NameSet []byte

const nameSetBytes = 512

func bitsOf(ns cdc.Namespace) [2]uint64 {
	hash := xxhash.Sum64String(ns.String())
	return [2]uint64{hash % (8 * nameSetBytes), hash >> 32 % (8 * nameSetBytes)}
}

// With returns a set that also has ns.
func (s NameSet) With(ns cdc.Namespace) NameSet {
	with := make(NameSet, nameSetBytes)
	copy(with, s)
	for _, bit := range bitsOf(ns) {
		with[bit/8] |= 1 << (bit % 8)
	}
	return with
}

// MayHave reports whether ns may have been added.
func (s NameSet) MayHave(ns cdc.Namespace) bool {
	bits := bitsOf(ns)
	return len(s) == nameSetBytes && !slices.ContainsFunc(bits[:], func(bit uint64) bool { return s[bit/8]&(1<<(bit%8)) == 0 })
}
