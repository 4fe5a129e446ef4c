package transcript

// Attachment is a stored file: one that a person added to a message, or an image in a tool's result.
type Attachment struct {
	// Digest is the SHA-256 of its bytes, in hex.
	Digest string `json:"digest"`
	Name   string `json:"name"`
	Size   int    `json:"size"`
	// Image is the media type of a PNG, JPEG, GIF or WebP picture, as its bytes show it. It is empty for any other file.
	Image string `json:"image,omitempty"`
}
