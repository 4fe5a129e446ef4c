package sandbox

import (
	"errors"
	"io/fs"
	"os"
)

var errNotLinux = errors.New("the sandbox needs Linux")

func openPlain(string) (*os.File, error)            { return nil, errNotLinux }
func identify(string) (fs.FileInfo, error)          { return nil, errNotLinux }
func mounted(*os.File, string) (fs.FileInfo, error) { return nil, errNotLinux }
func stamp(fs.FileInfo) string                      { return "" }
func socketPair() ([2]int, error)                   { return [2]int{}, errNotLinux }
