#!/bin/bash
# Uses a released binary as a person would, kills it in mid-turn, and keeps what it
# leaves for the upgrade test: its backup, its files, and what it said of each run.
# It needs Linux, root, curl and jq, and works in namespaces of its own.
#
#   e2e/release/record.sh BINARY e2e/release/testdata/NAME
set -euo pipefail

if [ "${1-}" != --inside ]; then
	mkdir -p -- "$2"
	exec unshare --net --uts --mount --pid --fork --mount-proc env -i PATH=/srv/bin:/usr/sbin:/usr/bin:/bin \
		bash "$0" --inside "$(realpath "$1")" "$(realpath "$2")"
fi
out=$3 root=/srv/example
ip link set lo up
hostname example
mount -t tmpfs example /srv
mkdir -p /srv/bin $root/home/.config/operator $root/project/.operator/playbooks $root/said
cp "$2" /srv/bin/operator
export HOME=$root/home OPERATOR_HOME=$root/state OPERATOR_TOOL=demo OPERATOR_TOKEN=example
printf '[llm.%s]\npath = "/nonexistent"\n' claude codex gemini >"$HOME/.config/operator/config.toml"
printf '[user]\nname = Test\nemail = test@example.com\n' >"$HOME/.gitconfig"
cd $root/project
cat >.operator/playbooks/tidy.playbook.yaml <<'END'
name: tidy
description: One fixed step with a structured answer.
steps:
  - id: count
    task: 'Reply with exactly: {"files": 2}'
    jsonSchema: {type: object, required: [files]}
END
git init -q -b main --template= && git add -A && git commit -qm First

web() { path=$1 && shift && curl -sf -H "Authorization: Bearer $OPERATOR_TOKEN" "http://127.0.0.1:8765$path" "$@"; }
post() { web "$@" -o /dev/null -w '%{redirect_url}' | grep -o 'run_[a-z2-7]*'; }
await() { until operator monitor "$1" --json | jq -er "select(.status == \"$2\") | ${3:-.id}"; do sleep 0.1; done; }
# name gives the id on stdin a name by which the test finds it.
name() { echo "$1 $(cat)" >>$root/said/names; }
named() { sed -n "s/^$1 //p" $root/said/names; }

operator studio --no-open &
studio=$!
until web /healthz; do sleep 0.1; done

post /runs -d kind=operator -d 'prompt=Reply with exactly: A greeting, in **Markdown**.' | name conversation
await "$(named conversation)" completed
post /runs -d 'prompt=run: echo allowed%0Arun: echo denied%0Afail: It gave up.' | name decided
operator ctl allow "$(await "$(named decided)" awaiting_input '.requests[0].id')"
operator ctl deny "$(await "$(named decided)" awaiting_input '.requests[0].id')" Not that one.
await "$(named decided)" failed
post /runs -d 'prompt=run: echo never' | name stopped
await "$(named stopped)" awaiting_input
operator ctl stop "$(named stopped)"
operator flow demo 'Look around.' --max-ops 2 --json | jq -r .id | name flow
operator flow demo '{"ops": [{"id": "a", "task": "Reply with exactly: alpha", "depends_on": []}]}' --dry-run --json | jq -r .id | name planned
operator play tidy --json | jq -r .id | name play
operator play tidy --show spring --json | jq -r .id | name show
operator agent --worktree --permissions all 'write: tree.txt From a worktree' --json | jq -r .id | name worktree
operator ticket new 'Add notes' --body 'write: notes.txt Notes'
operator ticket launch add-notes --json | jq -r .id | name ticket
operator ticket new 'Do later' --body 'write: later.txt Later'
operator schedule create --name nightly --cron '0 3 * * *' --zone UTC 'Reply with exactly: Good night' --json | jq -r .id | name schedule
operator schedule trigger "$(named schedule)" --json | jq -r .run_id | name fired
await "$(named fired)" completed

for run in $(operator monitor --json | jq -r '.[].id'); do
	operator monitor "$run" --json >"$root/said/$run.json"
	web "/runs/$run/export" >"$root/said/$run.md"
done
operator ticket list --json >$root/said/tickets

post /runs -d machine=later -d 'prompt=Reply with exactly: Served at last' | name queued
post /runs -d 'prompt=run: echo asked' | name asking
await "$(named asking)" awaiting_input
operator db backup "$out/backup"
kill -9 $studio
chmod 644 "$out/backup"
tar -czf "$out/files.tar.gz" -C $root --exclude=state/postgres project state said
