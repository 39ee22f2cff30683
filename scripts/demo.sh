#!/usr/bin/env bash
# A tour of Roost with a real public server, in a throwaway home and socket.
set -euo pipefail

HOME=$(mktemp -d)
export HOME ROOST_SOCKET=$HOME/roost.sock
unset XDG_CONFIG_HOME XDG_STATE_HOME XDG_CACHE_HOME INK_MCP
trap 'show roost daemon stop; rm -rf "$HOME"' EXIT
cd "$HOME"

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

show roost add time -- mcp-server-time
show roost tools
show roost tools mcp__time__convert_time
show roost call mcp__time__convert_time source_timezone=Europe/Paris time=09:00 target_timezone=Asia/Tokyo
show roost status
