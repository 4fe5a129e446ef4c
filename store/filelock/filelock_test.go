package filelock

import (
	"context"
	"errors"
	"path/filepath"
	"testing"
)

func TestALockIsHeldUntilItIsReleased(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	if Free(path) {
		t.Error("a file that does not exist counts as free")
	}
	held, err := File(t.Context(), path, Exclusive)
	if err != nil || Free(path) {
		t.Fatalf("free after locking: %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := File(ended, path, Shared); !errors.Is(err, context.Canceled) {
		t.Errorf("a second holder got %v", err)
	}
	go Release(held)
	second, err := File(t.Context(), path, Shared)
	if err != nil {
		t.Fatal(err)
	}
	defer Release(second)
	if !Free(path) {
		t.Error("a shared lock keeps other readers out")
	}
}
