package cli

import (
	"io"
	"os"
	"path/filepath"

	"operator/store"
)

// readAttachments reads the files that --attachment names.
func readAttachments(paths []string) (uploads []store.Upload, err error) {
	if len(paths) > store.MaxAttachments {
		return nil, usage("%v", store.ErrTooManyAttachments)
	}
	for _, path := range paths {
		upload := store.Upload{Name: filepath.Base(path)}
		if upload.Data, err = readAttachment(path); err == nil {
			err = upload.Check()
		}
		if err != nil {
			return nil, usage("--attachment: %v", err)
		}
		uploads = append(uploads, upload)
	}
	return uploads, nil
}

func readAttachment(path string) ([]byte, error) {
	// Opening a FIFO would wait for a writer.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, usage("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, store.MaxAttachment+1))
}
