package cadence

import (
	"cmp"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // zones must work on machines that have no database of them
)

var zones sync.Map // loading one reads and parses a file

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

var (
	zoneWord = regexp.MustCompile(`[a-z]+`)
	// oddWords are those in the zones' names that are not simply capitalised.
	oddWords = strings.Fields("au es of ACT GB GMT IN LHI NSW UCT US UTC BajaNorte BajaSur ComodRivadavia DeNoronha DumontDUrville EasterIsland McMurdo")
)

// FindZone returns a zone's own name, however it was typed. Go cannot list the
// zones, so it tries the spellings that their names follow.
func FindZone(typed string) (name string, zone *time.Location, err error) {
	if typed == "" || strings.EqualFold(typed, "local") {
		typed = machineZone()
	}
	capitalised := zoneWord.ReplaceAllStringFunc(strings.ToLower(strings.ReplaceAll(typed, " ", "_")), func(word string) string {
		for _, odd := range oddWords {
			if strings.EqualFold(word, odd) {
				return odd
			}
		}
		return strings.ToUpper(word[:1]) + word[1:]
	})
	for _, name = range []string{capitalised, strings.ToUpper(typed), typed} {
		if zone, err = loadZone(name); err == nil {
			break
		}
	}
	return name, zone, err
}

func machineZone() string {
	name, set := os.LookupEnv("TZ")
	if !set {
		name, _ = os.Readlink("/etc/localtime")
	}
	if _, rest, isPath := strings.Cut(name, "zoneinfo/"); isPath {
		name = rest
	}
	name = strings.TrimPrefix(name, ":")
	if _, err := loadZone(name); err != nil || name == "Local" {
		return "UTC"
	}
	return cmp.Or(name, "UTC")
}
