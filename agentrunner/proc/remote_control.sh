# Runs on an SSH host as the start of the control connection, which then sends
# further commands. $turn and $patience are set before it.

umask 077
trap '' HUP PIPE
tmp=${TMPDIR:-/tmp}/operator-$turn
mkdir "$tmp" || exit 1

# The folder goes first, since a command cannot start without it.
finish() {
	pids=$(cat "$tmp"/*.pid 2>/dev/null)
	rm -rf "$tmp"
	end_tree "$turn" $pids
}
trap 'finish; kill $watchdog 2>/dev/null' EXIT

# sshd can take many minutes to notice a network that has gone silent.
(
	missed=0
	while sleep 1 && kill -0 $$ && [ $missed -lt $patience ]; do
		missed=$((missed + 1))
		if [ -e "$tmp/beat" ]; then
			rm -f "$tmp/beat"
			missed=0
		fi
	done
	finish
	[ $missed -lt $patience ] || kill -KILL $$
) </dev/null >/dev/null 2>&1 &
watchdog=$!

# stop N ends a command's tree, and prints its exit status if it has one.
stop() {
	rm -f "$tmp/$1.sh"
	end_tree "$turn.$1." $(cat "$tmp/$1.pid" 2>/dev/null)
	rm -f "$tmp/$1.pid"
	cat "$tmp/$1.status" 2>/dev/null || true
}

# read_file ROOT NAME LIMIT fails with 3 if missing, 4 if outside, 5 if irregular.
read_file() {
	[ -e "$1/$2" ] || [ -L "$1/$2" ] || return 3
	real=$(realpath "$1/$2" 2>/dev/null || readlink -f "$1/$2") || return 5
	case $real in
	"${1%/}"/*) ;;
	*) return 4 ;;
	esac
	[ -f "$real" ] && [ ! -L "$real" ] || return 5
	head -c "$3" "$real"
}
