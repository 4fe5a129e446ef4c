// Package pace lets a test of the built binary hurry the timeouts that it would
// otherwise have to sleep out. They all shrink alike, so their order stays.
package pace

import (
	"os"
	"strconv"
	"time"
)

// variable names the environment variable that says how many times faster to go.
// Only the linker of the tests' binary sets it, so no other can be hurried.
var variable string

var speed, _ = strconv.Atoi(os.Getenv(variable))

// Of returns how long d lasts in this process.
func Of(d time.Duration) time.Duration { return d / time.Duration(max(speed, 1)) }
