-- JSON-RPC, one message a line, on a Unix socket. Callbacks run on the main loop, in order.
local uv = vim.uv or vim.loop

local M = { OUTCOME_UNKNOWN = 1010, DAEMON_UNAVAILABLE = 1014 }
local PARSE_ERROR = -32700

local Connection = {}
Connection.__index = Connection

--- Returns a function that takes chunks. Each byte is scanned once and joined once.
function M.line_splitter(on_line)
  local pieces = {}
  return function(chunk)
    local start = 1
    while true do
      local stop = chunk:find("\n", start, true)
      pieces[#pieces + 1] = chunk:sub(start, stop and stop - 1)
      if not stop then
        return
      end
      on_line(table.concat(pieces))
      pieces, start = {}, stop + 1
    end
  end
end

local function lost(method)
  if method == "tools.call" then
    local message = "The connection closed during the call: outcome unknown. "
      .. "Check whether it took effect before you repeat it."
    return { code = M.OUTCOME_UNKNOWN, message = message }
  end
  return { code = M.DAEMON_UNAVAILABLE, message = "The connection to the daemon closed." }
end

--- `handlers` has `opened()`, `refused(errno)`, `event(params)` and `lost()`.
--- None of them is called after `close()`.
function M.connect(path, handlers)
  local self = setmetatable({ pipe = uv.new_pipe(false), waiting = {}, last_id = 0 }, Connection)
  local function while_open(callback)
    return vim.schedule_wrap(function(...)
      if not self.is_closed then
        callback(...)
      end
    end)
  end
  local feed = M.line_splitter(while_open(function(line)
    self:receive(line, handlers.event)
  end))
  local ended = while_open(function()
    self:close()
    handlers.lost()
  end)
  local connected = while_open(function(errno)
    if errno then
      self:close()
      return handlers.refused(errno)
    end
    self.pipe:read_start(function(_, chunk)
      (chunk and feed or ended)(chunk)
    end)
    handlers.opened()
  end)
  self.pipe:connect(path, connected)
  return self
end

--- `callback(error, result)` is called exactly once.
function Connection:request(method, params, callback)
  local id = self.last_id + 1
  -- The id goes first, where the daemon finds it even in a line that it cannot decode.
  local line = ('{"jsonrpc":"2.0","id":%d,"method":%s,"params":%s}\n'):format(
    id,
    vim.json.encode(method),
    vim.json.encode(params)
  )
  self.last_id = id
  self.waiting[id] = { method = method, callback = callback }
  self.pipe:write(line)
  return id
end

function Connection:receive(line, on_event)
  local is_json, message = pcall(vim.json.decode, line, { luanil = { object = true } })
  if not is_json or type(message) ~= "table" then
    local id = tonumber(line:match('^{"jsonrpc":"2.0","id":(%d+)') or "")
    local problem = { code = PARSE_ERROR, message = "Unreadable answer: " .. tostring(message) }
    message = id and { id = id, error = problem } or {}
  end
  -- Every request here has a readable id, so an error without one refuses the whole connection.
  local id = message.id or (message.error and next(self.waiting))
  local request = self.waiting[id]
  if message.method == "event" then
    on_event(message.params)
  elseif request then
    self.waiting[id] = nil
    request.callback(message.error, message.result)
  end
end

function Connection:close()
  if self.is_closed then
    return
  end
  self.is_closed = true
  self.pipe:close()
  for _, request in pairs(self.waiting) do
    vim.schedule(function()
      request.callback(lost(request.method))
    end)
  end
end

return M
