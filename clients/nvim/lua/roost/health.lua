-- :checkhealth roost. It reports what the plugin knows, and so starts nothing and waits for nothing.
local socket = require("roost.socket")
local state = require("roost.state")
local text = require("roost.text")

local M = {}

local function report(level, message)
  local health = vim.health or require("health") -- Its home and its names changed in 0.8 and 0.10.
  local write = health[level] or health["report_" .. level]
  write(text.inert(message))
end

local function check_install()
  local command = vim.fn.exepath(state.options.cmd)
  if command == "" then
    local problem = "`%s` is not on PATH, so no daemon can be started. Install Roost, or set `cmd`."
    report("warn", problem:format(state.options.cmd))
  else
    report("ok", "Command: " .. command)
  end
  local path = socket.path()
  local real, problem = socket.verify(path)
  if problem then
    report("error", problem)
  else
    report(real and "ok" or "info", (real and "Socket: " or "No socket yet at ") .. path)
  end
end

local function check_session()
  if state.phase ~= "attached" then
    local problem = state.problem or "Not attached. Run :Roost attach, or call setup()."
    return report(state.phase == "failed" and "error" or "warn", problem)
  end
  report("ok", ("Daemon: Roost %s, pid %d"):format(state.daemon.version, state.daemon.pid))
  report("ok", "Project: " .. state.project)
  for _, note in ipairs(state.notes) do
    report("warn", note)
  end
  for _, server in ipairs(state.servers) do
    local detail = server.error or text.count(server.tool_count, "tool")
    local line = ("%s: %s, %s"):format(server.name, server.state, detail)
    report(server.error and "error" or "ok", line)
  end
end

function M.check()
  report("start", "Roost")
  check_install()
  check_session()
end

return M
