// Operator runs coding agents and lets a person supervise them from a browser,
// a terminal or curl.
package main

import (
	"os"

	"operator/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
