-- The plugin's public face. docs/neovim.md describes it.
local link = require("roost.link")
local notify = require("roost.notify")
local state = require("roost.state")
local text = require("roost.text")

local M = { attach = link.attach, detach = link.detach, request = link.request }

local LONGEST_NAME = 20

function M.setup(options)
  state.options = vim.tbl_extend("force", state.options, options or {})
  if state.options.attach then
    link.attach()
  end
end

function M.command(word)
  if word == "attach" or word == "detach" then
    link[word]()
  elseif word == "" then
    -- Looking is not asking for a stopped daemon back.
    if state.phase == "detached" or state.phase == "failed" then
      link.attach()
    end
    link.refresh()
    require("roost.browser").open()
  else
    notify(("Unknown argument '%s'. Use :Roost [attach|detach]."):format(word), vim.log.levels.WARN)
  end
end

local function summary()
  local wanted, ready, tools, failed = 0, 0, 0, {}
  local is_warming_up = false
  for _, server in ipairs(state.servers) do
    wanted = wanted + (server.state == "disabled" and 0 or 1)
    local is_asleep = server.state == "idle" and server.tool_count > 0
    ready = ready + ((server.state == "connected" or is_asleep) and 1 or 0)
    tools = tools + server.tool_count
    is_warming_up = is_warming_up or server.state == "connecting"
    if server.state == "failed" then
      table.insert(failed, server.name)
    end
  end
  if wanted == 0 and #state.notes == 0 then
    return ""
  end
  local line = ("MCP %d/%d%s"):format(ready, wanted, is_warming_up and "…" or "")
  line = line .. " · " .. text.count(tools, "tool")
  if #failed > 0 then
    local who = #failed == 1 and text.fit(text.inert(failed[1]), LONGEST_NAME) or #failed
    line = line .. " · " .. who .. " failed"
  end
  -- A note's notification is soon replaced by the warm-up's.
  return line .. (#state.notes > 0 and " · " .. text.count(#state.notes, "note") or "")
end

--- In 'statusline' syntax, so `%` is doubled. Asks the daemon nothing.
function M.statusline()
  if state.phase == "attached" then
    return (summary():gsub("%%", "%%%%"))
  end
  return state.phase == "detached" and "" or "MCP " .. state.phase
end

return M
