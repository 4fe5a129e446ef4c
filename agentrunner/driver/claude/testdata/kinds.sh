#!/bin/sh
# Rewrites kinds.txt from the schema of the pinned Claude Code's output. That comes in the SDK
# of the same release, which is not pinned because it brings a second copy of the CLI.
set -eu
cd "$(dirname "$0")"
version=$(node -p 'require("../../../../e2e/pinned/package.json").dependencies["@anthropic-ai/claude-code"]')
sdk=$(mktemp -d)
trap 'rm -rf "$sdk"' EXIT
(cd "$sdk" && tar xzf "$(npm pack --silent "@anthropic-ai/claude-agent-sdk@${SDK_VERSION:-0.3.${version##*.}}")")
node - "$sdk/package" "$version" <<'END' >"$sdk/kinds.txt"
const [sdk, version] = process.argv.slice(2)
if (require(sdk + '/package.json').claudeCodeVersion !== version) throw new Error('set SDK_VERSION to the SDK of Claude Code ' + version)
const schema = require('fs').readFileSync(sdk + '/sdk.d.ts', 'utf8').replace(/\/\*\*[^]*?\*\//g, '')
const kinds = name => {
  const body = schema.match(new RegExp(`type ${name} = (\\{[^]*?\\n\\}|[^;]*);`))[1]
  if (body[0] !== '{') return body.split('|').flatMap(member => kinds(member.trim().replace('coreTypes.', '')))
  const field = key => body.match(new RegExp(`\\n    ${key}: '(\\w+)'`))[1]
  return field('type') === 'system' ? 'system/' + field('subtype') : field('type')
}
console.log([version, ...new Set(kinds('StdoutMessage').sort())].join('\n'))
END
mv "$sdk/kinds.txt" kinds.txt
