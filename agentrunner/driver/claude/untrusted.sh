# Runs before Claude Code starts in an untrusted project. $OPERATOR_CONFIG is the
# folder that it is to take the project's configuration from.

# Without a .git there, it would look for more in the folders above, such as /tmp.
mkdir -p "$OPERATOR_CONFIG/.git" "$OPERATOR_CONFIG/.claude" || exit
printf %s "$OPERATOR_LIMITS" >"$OPERATOR_CONFIG/.claude/settings.json" || exit

# Even after chmod, a folder that is mounted noexec cannot run it.
if [ -z "$CLAUDE_CODE_SHELL_PREFIX" ] && chmod 700 "$OPERATOR_PREFIX" && [ -x "$OPERATOR_PREFIX" ]; then
	export CLAUDE_CODE_SHELL_PREFIX="$OPERATOR_PREFIX"
	pwd -P >"$OPERATOR_PREFIX.dir"
fi
unset OPERATOR_CONFIG OPERATOR_LIMITS OPERATOR_PREFIX
