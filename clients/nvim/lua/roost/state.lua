-- What the plugin knows. link.lua writes it, and everything that the user sees reads it.
local M = {
  options = { attach = true, cmd = "roost", notify = vim.log.levels.INFO, session = {} },
  phase = "detached", -- or "attaching", "attached", "stopped", "failed"
}

function M.forget()
  M.problem = nil -- why the phase is "stopped" or "failed"
  M.daemon = nil -- the result of daemon.info
  M.project = nil
  M.servers = {} -- as in servers.list
  M.notes = {}
  M.tools = {} -- by server name, as in ExtensionRefreshed
end

function M.changed()
  vim.api.nvim_exec_autocmds("User", { pattern = "RoostChanged", modeline = false })
  vim.cmd("redrawstatus!")
end

M.forget()

return M
