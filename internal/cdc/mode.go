package cdc

// DocumentMode says what the body of a message holds.
type DocumentMode string

// The values of document_mode.
const (
	UpdateLookup  DocumentMode = "update_lookup"
	Images        DocumentMode = "pre_and_post_images"
	PartialUpdate DocumentMode = "partial_update"
	ChangeEvent   DocumentMode = "change_event"
)

// FullDocument says where the document of an update comes from.
type FullDocument string

// The values of full_document.
const (
	NoDocument    FullDocument = "default"
	LookedUp      FullDocument = "update_lookup"
	WhenAvailable FullDocument = "when_available"
	Required      FullDocument = "required"
)

// UsesImages reports whether documents come from pre- and post-images.
func (f FullDocument) UsesImages() bool { return f == WhenAvailable || f == Required }
