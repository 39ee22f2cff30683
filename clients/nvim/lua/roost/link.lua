-- The editor's session: attaches, follows its events, and comes back after the daemon has gone.
local notify = require("roost.notify")
local rpc = require("roost.rpc")
local socket = require("roost.socket")
local state = require("roost.state")

local uv = vim.uv or vim.loop
local INFO, WARN = vim.log.levels.INFO, vim.log.levels.WARN

local M = {}

local PROTOCOL_VERSION = 1
local CONFIG_ERROR = 1001
local EVENTS =
  { "ExtensionRefreshed", "InfoBlockStart", "InfoBlockAppend", "Info", "ServerStateChanged" }
local WATCH_MS = 500
local FIRST_RETRY_MS = 100
local MOST_CRASHES = 5
local STABLE_MS = 60 * 1000

-- One try at attaching. Whatever an earlier one still has on its way is dropped.
local attempt = {}
local crashes = 0
local begin

local function while_current(callback)
  local own = attempt
  return function(...)
    if own == attempt then
      callback(...)
    end
  end
end

local function later(milliseconds, callback)
  vim.defer_fn(while_current(callback), milliseconds)
end

local function enter(phase, problem)
  if attempt.connection then
    attempt.connection:close()
  end
  attempt = { path = socket.path(), since = uv.now() }
  state.forget()
  state.phase, state.problem = phase, problem
end

local function await_other_daemon(old_pid)
  local pid = socket.daemon_pid(attempt.path)
  if pid and pid ~= old_pid then
    return begin({ may_start = false })
  end
  later(WATCH_MS, function()
    await_other_daemon(old_pid)
  end)
end

--- Starts nothing until the user asks, but joins a daemon that someone else starts.
local function rest(phase, problem, code)
  local pid = state.daemon and state.daemon.pid or socket.daemon_pid(attempt.path)
  local is_news = problem ~= attempt.known_problem
  enter(phase, problem)
  attempt.awaits_edit = code == CONFIG_ERROR
  later(WATCH_MS, function()
    await_other_daemon(pid)
  end)
  if is_news then
    notify(problem, phase == "failed" and WARN or INFO)
  end
  state.changed()
end

local function recover()
  crashes = uv.now() - attempt.since > STABLE_MS and 1 or crashes + 1
  if crashes >= MOST_CRASHES then
    return rest("failed", "The daemon keeps dying. Run `roost doctor`, then :Roost attach.")
  end
  enter("attaching")
  later(FIRST_RETRY_MS * 2 ^ (crashes - 1), function()
    begin({ may_start = true })
  end)
  notify("Lost the daemon. Attaching again.", WARN)
  state.changed()
end

--- A step of attaching. If the connection closes instead, its end says what follows.
local function step(method, params, on_result)
  attempt.connection:request(
    method,
    params,
    while_current(function(problem, result)
      if not problem then
        on_result(result)
      elseif problem.code ~= rpc.DAEMON_UNAVAILABLE then
        rest("failed", problem.message, problem.code)
      end
    end)
  )
end

--- Fetches the servers' states. A burst of changes costs two requests.
function M.refresh()
  attempt.is_stale = true
  if not attempt.session_id or attempt.is_refreshing then
    return
  end
  attempt.is_stale, attempt.is_refreshing = false, true
  step("servers.list", { session_id = attempt.session_id }, function(result)
    attempt.is_refreshing = false
    state.phase, state.servers, state.notes = "attached", result.servers, result.notes
    if attempt.is_stale then
      M.refresh()
    end
    state.changed()
  end)
end

local function on_event(event)
  if event.type == "Goodbye" then
    return rest("stopped", "The daemon was stopped. :Roost attach starts it.")
  elseif event.type == "InfoBlockStart" then
    notify(event.header, INFO)
  elseif event.type == "InfoBlockAppend" then
    notify(event.detail, event.loading and WARN or INFO) -- All lines but the last are failures.
  elseif event.type == "Info" then
    notify(event.message, WARN)
  elseif event.type == "ExtensionRefreshed" then
    state.tools = {}
    for _, server in ipairs(event.mcp_servers) do
      state.tools[server.name] = server.tools
    end
  end
  if vim.tbl_contains(EVENTS, event.type) then
    M.refresh()
  end
end

local function start_session(daemon)
  state.daemon = daemon
  if daemon.protocol ~= PROTOCOL_VERSION then
    local problem = "The daemon (Roost %s) speaks protocol %s, and this plugin speaks %d. "
      .. "Update the older one, run `roost daemon stop`, then :Roost attach."
    return rest("failed", problem:format(daemon.version, daemon.protocol, PROTOCOL_VERSION))
  end
  local own = { cwd = vim.fn.getcwd(-1, -1), env = vim.fn.environ(), events = EVENTS }
  step("session.start", vim.tbl_extend("force", state.options.session, own), function(started)
    attempt.session_id, state.project = started.session_id, started.project
    M.refresh()
  end)
end

--- Calls `if_absent` when nobody listens.
local function connect(if_absent)
  local path, problem = socket.verify(attempt.path)
  if problem then
    return rest("failed", problem)
  elseif not path then
    return if_absent()
  end
  attempt.connection = rpc.connect(path, {
    opened = function()
      step("daemon.info", vim.empty_dict(), start_session)
    end,
    refused = function(errno)
      if errno == "ECONNREFUSED" or errno == "ENOENT" then
        return if_absent()
      end
      rest("failed", ("Cannot connect to %s: %s. Run `roost doctor`."):format(path, errno))
    end,
    event = on_event,
    lost = recover,
  })
end

--- The CLI knows how to start a daemon: through systemd, or detached with a clean environment.
local function start_daemon()
  local command = state.options.cmd
  if vim.fn.executable(command) == 0 then
    local problem = "No daemon is running, and `%s` is not on PATH. Install Roost, or set `cmd`."
    return rest("failed", problem:format(command))
  end
  local complaint = ""
  vim.fn.jobstart({ vim.fn.exepath(command), "status" }, {
    cwd = "/",
    env = { ROOST_SOCKET = attempt.path },
    stdin = "null",
    stderr_buffered = true,
    on_stderr = function(_, lines)
      complaint = vim.trim(table.concat(lines, "\n"))
    end,
    on_exit = while_current(function()
      if vim.v.exiting == vim.NIL then
        connect(function()
          rest("failed", complaint ~= "" and complaint or "No daemon started. Run `roost doctor`.")
        end)
      end
    end),
  })
end

function begin(how)
  enter("attaching")
  attempt.known_problem = how.known_problem
  connect(how.may_start and start_daemon or function()
    rest("stopped", "No daemon is running. :Roost attach starts it.")
  end)
  state.changed()
end

--- Only the daemon knows where a project ends, and a move within one keeps the session.
local function follow_directory()
  if attempt.session_id then
    local function on_answer(problem, shown)
      if problem or shown.project ~= state.project then
        begin({ may_start = false })
      end
    end
    M.request("trust.show", { project = vim.fn.getcwd(-1, -1) }, while_current(on_answer))
  elseif state.daemon or attempt.awaits_edit then
    begin({ may_start = false })
  end
end

local function retry_after_edit()
  if attempt.awaits_edit then
    begin({ may_start = false, known_problem = state.problem })
  end
end

function M.attach()
  if state.phase == "attached" or state.phase == "attaching" then
    return
  end
  local group = vim.api.nvim_create_augroup("roost.link", {})
  local on = vim.api.nvim_create_autocmd
  on("DirChanged", { group = group, pattern = "global", callback = follow_directory })
  on({ "BufWritePost", "FocusGained" }, { group = group, callback = retry_after_edit })
  crashes = 0
  begin({ may_start = true })
end

function M.detach()
  enter("detached")
  state.changed()
end

--- Any method of docs/protocol.md. With one session on the connection, `session_id` is not needed.
function M.request(method, params, callback)
  callback = callback or function() end
  if attempt.session_id then
    return attempt.connection:request(method, params or vim.empty_dict(), callback)
  end
  local message = state.problem or "Roost is not attached. Run :Roost attach."
  vim.schedule(function()
    callback({ code = rpc.DAEMON_UNAVAILABLE, message = message })
  end)
end

return M
