#!/usr/bin/env bash
# Installs the last commit outside the checkout, from a wheel and from git, and reads a real file
# through each installation.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

mkdir -p home/.config/mcp
echo "read through Roost" > note.txt
cat > home/.config/mcp/mcp.json <<JSON
{"mcpServers": {"filesystem": {
  "command": "$checkout/node_modules/.bin/mcp-server-filesystem", "args": ["$scratch"]
}}}
JSON

check() (
    "${PYTHON:-python3}" -m venv "$1"
    "$1/bin/pip" install --quiet --constraint "$checkout/constraints.txt" "$2"
    roost="env -i PATH=$(dirname "$(command -v node)") HOME=$scratch/home ROOST_SOCKET=$scratch/s $1/bin/roost"
    trap '$roost daemon stop' EXIT
    $roost call mcp__filesystem__read_text_file path="$scratch/note.txt" | diff - note.txt
    diff "$1"/lib/python*/site-packages/roost/units "$checkout/systemd"
    echo "Installed from $1: ok"
)

"$checkout/.venv/bin/pip" wheel --quiet --no-deps "git+file://$checkout"
check wheel ./roost-*.whl
check git "git+file://$checkout"
