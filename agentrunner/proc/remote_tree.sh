# Runs on an SSH host, at the start of both kinds of connection. Without a
# supervisor there, a tree is found by ancestry and by OPERATOR_TREE, a variable
# that even its orphans inherit.

unset CDPATH DATABASE_URL OPERATOR_DATABASE_URL OPERATOR_TOKEN CLAUDECODE

# A relative entry would let a repository supply the agent's program.
PATH=$(printf '%s\n' "$PATH" "$HOME/.local/bin" | tr : '\n' | awk '/^\// { printf "%s%s", sep, $0; sep = ":" }')
export PATH

# tagged TAG prints the pids whose OPERATOR_TREE starts with TAG.
tagged() {
	if [ -r /proc/self/environ ]; then
		grep -lsF "OPERATOR_TREE=$1" /proc/[0-9]*/environ | cut -d/ -f3
	else
		ps -AEww -o pid= -o command= | awk -v tag="$1" 'index($0, "OPERATOR_TREE=" tag) { print $1 }'
	fi
}

# process_table prints each process's pid, state and parent.
process_table() {
	if [ -r /proc/self/stat ]; then
		cat /proc/[0-9]*/stat | LC_ALL=C sed 's/ (.*) / /'
	else
		ps -A -o pid= -o state= -o ppid=
	fi
}

# members PID... prints those that live, and their descendants.
members() {
	[ $# -gt 0 ] && process_table | awk -v roots="$*" '
		$2 !~ /^Z/ { parent[$1] = $3 }
		END {
			for (n = split(roots, root, " "); n > 0; n--) member[root[n]] = 1
			do {
				grew = 0
				for (p in parent) if (!(p in member) && (parent[p] in member)) grew = member[p] = 1
			} while (grew)
			for (p in member) if (p in parent) print p
		}'
}

# end_tree TAG PID... sends SIGTERM and, a second later, SIGKILL.
end_tree() {
	tag=$1
	shift
	pids=$*
	round=0
	while pids=$(members $pids $(tagged "$tag")) && [ -n "$pids" ] && [ $round -lt 25 ]; do
		if [ $round -eq 0 ]; then
			kill -TERM $pids
			kill -CONT $pids
		elif [ $round -ge 8 ]; then
			kill -KILL $pids
		fi
		round=$((round + 1))
		sleep 0.1 || sleep 1
	done
} 2>/dev/null
