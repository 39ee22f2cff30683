-- Notifications that never stop the user at a "Press ENTER" prompt.
local state = require("roost.state")
local text = require("roost.text")

local RETRY_MS = 200
local held -- The newest message that waits for the command line to be free.

local function is_builtin(notify)
  return debug.getinfo(notify, "S").source:find("vim/_[%w_/]*editor") ~= nil
end

--- Neovim's own vim.notify prompts after a message that wraps, or that follows another.
local function echo_held()
  if vim.api.nvim_get_mode().mode:find("^[cr]") then
    return vim.defer_fn(echo_held, RETRY_MS)
  end
  local message, level = unpack(held)
  held = nil
  vim.cmd("redraw")
  vim.notify(text.fit(message, vim.v.echospace), level)
end

return function(message, level)
  if not state.options.notify or level < state.options.notify then
    return
  end
  message = text.inert(message)
  if type(vim.notify) ~= "function" or not is_builtin(vim.notify) then
    return vim.notify(message, level, { title = "Roost" })
  end
  local is_waiting = held ~= nil
  held = { "Roost: " .. message, level }
  if not is_waiting then
    echo_held()
  end
end
