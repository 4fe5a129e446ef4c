# Start the studio
run *args:
    go run . {{args}}

# Run the tests; those that need a missing program skip
test *args:
    go test {{args}} ./...

# Check go.mod, lint and type-check
lint:
    .ci/lint

# Regenerate the views from their templ sources
generate:
    go tool templ generate -path views

# Build ./operator
build:
    go build -o operator .

# Install the linter, a browser, servers and the pinned agent CLIs
setup:
    .ci/setup

# Run the fault tests with many seeds and long outages, and the storm to 10,000 faults
soak:
    OPERATOR_SOAK=1 go test -count 1 -timeout 2h -skip Storm ./e2e/faults
    OPERATOR_SOAK=1 go test -count 1 -timeout 2h -v -run Storm ./e2e/faults
    OPERATOR_SOAK=1 go test -count 1 -timeout 1h -run NoWorkIsLost ./agentrunner/workspace/worktree
    OPERATOR_SOAK=1 go test -count 1 -timeout 2h -race ./e2e/agents
    OPERATOR_SOAK=1 go test -count 1 -run Accessible ./e2e/browser

# Measure speed beside the bare CLI and the peer
bench pattern=".":
    e2e/bench/run.sh '{{pattern}}'

# Build release archives and checksums in dist/
dist:
    e2e/release/dist.sh dist
