package backup

import "testing"

func TestPasswordStaysOutOfArgv(t *testing.T) {
	for url, want := range map[string][2]string{
		"postgres://me:p%40ss@db/x?sslmode=require": {"postgres://me@db/x?sslmode=require", "p@ss"},
		"postgres:///x?host=%2Fa%20b&password=s":    {"postgres:///x?host=%2Fa%20b", "s"},
		"postgres://me@db/x":                        {"postgres://me@db/x", ""},
	} {
		if public, password := splitPassword(url); [2]string{public, password} != want {
			t.Errorf("%s: got %s and %q", url, public, password)
		}
	}
}
