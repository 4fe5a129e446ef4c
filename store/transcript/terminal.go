package transcript

// RoleTerminal is a turn that was made in the agent's own terminal interface, and read from its
// session file. Operator decided none of its calls. One without a prompt goes on with the one before.
const RoleTerminal Role = "terminal"

// CauseMoved marks a prompt that opens its item a second time, below turns from a
// terminal that turned out to come before it. Its earlier place is given up.
const CauseMoved Cause = "moved"
