// Package inside is the first process of a sandbox. It hands the runner sockets of
// the sandbox's network, so that no relay is needed, and starts the command once the
// runner has checked the mounts. The sandbox ends with it, and it ends with the runner.
//
// Like package supervisor it takes over during initialisation, and imports as little.
package inside

// Subcommand is followed by the program's path and its arguments.
const Subcommand = "confined"

// Line is the descriptor of the unix socket to the runner.
const Line = 5

// What the runner asks for, in one byte. The answer is one byte, with descriptors if there are any to give.
const (
	Root    = 'r'
	Table4  = 't'
	Table6  = 'u'
	Socket4 = '4'
	Socket6 = '6'
	// Start is followed by eight digits of length and the environment, each pair ended by a zero byte. It has no answer.
	Start = 's'
	// Beside is followed in the same way by a further program and its arguments. The answer is its input and output, and its descriptor 3.
	Beside = 'b'
)
