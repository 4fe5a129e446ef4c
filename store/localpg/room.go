package localpg

import (
	"fmt"
	"os"
	"syscall"
)

// Postgres needs room even to end a turn or delete a run, and stops when it cannot
// write its log. So two files hold some back, to be given up when the disk is full.
const (
	// firstReserve goes at once, so that the turns under way can be stored.
	firstReserve = "reserve"
	// lastReserve outlasts whatever is filling the disk. It is for a deletion, a restart or the last output.
	lastReserve = "reserve.last"

	// maxShare is more than one of Postgres's log files. The reserves are three shares and one.
	maxShare = 20 << 20
	maxLow   = 1 << 30
)

// Room is how the disk under Dir stands.
type Room struct {
	Dir string
	// Low is true when less than LowBelow bytes are left, and Full when the reserve is in use.
	Low, Full bool
	LowBelow  int64
}

// Room looks at the disk, and takes or gives up the reserve to suit. It
// remembers nothing, so that every process of the server comes to the same answer.
func (s *Server) Room() Room {
	room := Room{Dir: s.place.dir}
	first, last := s.reserved(firstReserve), s.reserved(lastReserve)
	var disk syscall.Statfs_t
	if syscall.Statfs(s.place.dir, &disk) != nil || disk.Blocks == 0 {
		return room
	}
	block := blockSize(disk)
	size, free := int64(disk.Blocks)*block, int64(disk.Bavail)*block
	if disk.Files > 0 && disk.Ffree < 16 { // no file can be made, whatever its size
		free = 0
	}
	share := min(size/16, maxShare)
	// spare is what would be free with both reserves taken.
	spare, needed := free+first+last-4*share, share
	if first == 0 { // it takes more to end the state than to begin it, or it would flicker
		needed *= 2
	}
	room.LowBelow = min(size/5, maxLow)
	room.Low, room.Full = spare < room.LowBelow, spare < needed
	if room.Full {
		_ = os.Remove(s.place.path(firstReserve))
		return room
	}
	if first == 0 {
		s.reserve(firstReserve, 3*share)
	}
	if last == 0 {
		s.reserve(lastReserve, share)
	}
	return room
}

// logLimits keep Postgres's log, which hardly ever shrinks, from being what fills a small disk.
func (s *Server) logLimits() []string {
	megabytes := int64(256)
	var disk syscall.Statfs_t
	if syscall.Statfs(s.place.dir, &disk) == nil && disk.Blocks > 0 {
		megabytes = min(max(int64(disk.Blocks)*blockSize(disk)>>20/16, 32), megabytes)
	}
	return []string{fmt.Sprintf("max_wal_size=%dMB", megabytes), fmt.Sprintf("min_wal_size=%dMB", min(megabytes, 80))}
}

// UseLastReserve gives up the last reserve, and reports whether there was one.
func (s *Server) UseLastReserve() bool { return os.Remove(s.place.path(lastReserve)) == nil }

func (s *Server) reserved(name string) int64 {
	info, err := os.Lstat(s.place.path(name))
	if err != nil {
		return 0
	}
	return info.Size()
}

// reserve does its best; without a reserve, turns still stop starting before the disk is full.
func (s *Server) reserve(name string, size int64) {
	if file, err := os.OpenFile(s.place.path(name), os.O_CREATE|os.O_WRONLY|syscall.O_NOFOLLOW, 0o600); err == nil {
		_ = allocate(file, size)
		file.Close()
	}
}
