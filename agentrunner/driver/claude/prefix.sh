#!/bin/sh
# Claude Code runs each command line through this in an untrusted project. It starts
# the user's own hooks and MCP servers in the folder that stands in for the
# project's configuration, and they expect the project.
unset CLAUDE_CODE_SHELL_PREFIX CLAUDE_CODE_IGNORE_PERSISTED_TRUST
[ . -ef "$0.config" ] || exec "${SHELL:-/bin/sh}" -c "$1"
cd "$(cat "$0.dir")" || exit
CLAUDE_PROJECT_DIR=$PWD exec /bin/sh -c "$1"
