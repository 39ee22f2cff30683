vim.api.nvim_create_user_command("Roost", function(command)
  require("roost").command(command.args)
end, {
  nargs = "?",
  desc = "Browse MCP servers and tools",
  complete = function(typed)
    return vim.tbl_filter(function(word)
      return vim.startswith(word, typed)
    end, { "attach", "detach" })
  end,
})
