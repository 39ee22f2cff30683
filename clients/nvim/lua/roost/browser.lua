-- :Roost, an outline of servers, their tools and the tools' parameters.
local link = require("roost.link")
local notify = require("roost.notify")
local state = require("roost.state")
local text = require("roost.text")

local api = vim.api
local M = {}

local HELP = "<CR> open or close   r restart   L log   q quit"
local COLOURS = { connected = "MoreMsg", connecting = "WarningMsg", failed = "DiagnosticError" }
local LONGEST_SUMMARY = 100
local namespace = api.nvim_create_namespace("roost")

local buffer
local rows = {} -- One for each line: its `text`, `colour`, `server`, and the `key` that it toggles.
local is_open = {}

local function add(indent, content, row)
  for _, line in ipairs(text.lines(content)) do
    table.insert(rows, vim.tbl_extend("force", row or {}, { text = (" "):rep(indent) .. line }))
  end
end

local function marker(key)
  return is_open[key] and "▾ " or "▸ "
end

local function add_tool(server, tool)
  local key = "tool " .. tool.qualified_name
  local row = { server = server.name, key = key }
  local title = marker(key) .. tool.qualified_name
  if not is_open[key] then
    local summary = text.inert(tool.description:match("^%s*([^\r\n]*)"))
    return add(2, title .. "  " .. text.fit(summary, LONGEST_SUMMARY), row)
  end
  add(2, title, row)
  if tool.description ~= "" then
    add(6, tool.description, { server = server.name, key = key, colour = "Comment" })
  end
  for _, each in ipairs(tool.parameters) do
    local kind = each.param_type .. (each.required and ", required" or "")
    add(6, text.inert(("%s (%s)  %s"):format(each.name, kind, each.description)), row)
  end
end

local function add_server(server)
  local key = "server " .. server.name
  local tools = text.count(server.tool_count, "tool")
  local title = ("%s%s  %s, %s"):format(marker(key), text.inert(server.name), server.state, tools)
  add(0, title, { server = server.name, key = key, colour = COLOURS[server.state] or "Comment" })
  local detail = { server = server.name, key = key, colour = "Comment" }
  if server.error then
    add(4, server.error, detail)
  end
  if is_open[key] then
    local process = server.pid and (", pid %d"):format(server.pid) or ""
    add(4, (server.url or server.command or "") .. " " .. table.concat(server.args, " "), detail)
    add(4, "from " .. server.source .. process, detail)
    for _, tool in ipairs(state.tools[server.name] or {}) do
      add_tool(server, tool)
    end
  end
end

local function fill(target, lines)
  vim.bo[target].modifiable = true
  api.nvim_buf_set_lines(target, 0, -1, false, lines)
  vim.bo[target].modifiable = false
end

local function render()
  rows = {}
  add(0, "Roost: " .. (state.project or state.phase), { colour = "Title" })
  add(0, HELP, { colour = "Comment" })
  add(0, "")
  for _, note in ipairs(state.problem and { state.problem } or state.notes) do
    add(0, note, { colour = "WarningMsg" })
  end
  if state.phase == "attached" and #state.servers == 0 then
    add(0, "No MCP servers are configured. Add one with `roost add`.")
  end
  for _, server in ipairs(state.servers) do
    add_server(server)
  end
  local lines = {}
  for number, row in ipairs(rows) do
    lines[number] = row.text
  end
  api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
  fill(buffer, lines)
  for number, row in ipairs(rows) do
    if row.colour then
      local mark = { end_col = #row.text, hl_group = row.colour }
      api.nvim_buf_set_extmark(buffer, namespace, number - 1, 0, mark)
    end
  end
end

local function split()
  vim.cmd("new")
  vim.cmd("setlocal buftype=nofile bufhidden=wipe nobuflisted noswapfile nomodeline undolevels=-1")
  vim.cmd("setlocal wrap linebreak breakindent nonumber norelativenumber nospell nolist")
  vim.keymap.set("n", "q", "<Cmd>bwipeout<CR>", { buffer = true, nowait = true })
  return api.nvim_get_current_buf()
end

local function toggle(row)
  is_open[row.key] = not is_open[row.key]
  render()
  for number, each in ipairs(rows) do
    if each.key == row.key then
      return api.nvim_win_set_cursor(0, { number, 0 })
    end
  end
end

local function ask(method, row, on_result)
  link.request(method, { name = row.server }, function(problem, result)
    if problem then
      return notify(problem.message, vim.log.levels.WARN)
    end
    on_result(result)
  end)
end

local function restart(row)
  ask("servers.restart", row, function()
    notify(("Restarted '%s'."):format(row.server), vim.log.levels.INFO)
  end)
end

local function show_log(row)
  ask("servers.logs", row, function(log)
    if #log.lines == 0 then
      return notify(("'%s' has written nothing to stderr."):format(row.server), vim.log.levels.INFO)
    end
    fill(split(), vim.tbl_map(text.inert, log.lines))
    api.nvim_win_set_cursor(0, { #log.lines, 0 })
  end)
end

function M.open()
  if buffer and api.nvim_buf_is_valid(buffer) then
    local window = vim.fn.win_findbuf(buffer)[1]
    if window then
      return api.nvim_set_current_win(window)
    end
    api.nvim_buf_delete(buffer, { force = true })
  end
  buffer = split()
  api.nvim_buf_set_name(buffer, "roost://servers")
  for keys, action in pairs({ ["<CR>"] = toggle, r = restart, L = show_log }) do
    vim.keymap.set("n", keys, function()
      local row = rows[vim.fn.line(".")]
      if row and row.server then
        action(row)
      end
    end, { buffer = buffer, nowait = true })
  end
  api.nvim_create_autocmd("User", {
    group = api.nvim_create_augroup("roost.browser", {}),
    pattern = "RoostChanged",
    callback = function()
      if api.nvim_buf_is_loaded(buffer) then
        render()
      end
    end,
  })
  vim.bo.filetype = "roost"
  render()
end

return M
