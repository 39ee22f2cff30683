-- What a server wrote stays text.
local M = {}

local function spell(code)
  return ("\\u%04x"):format(code)
end

--- One line, with control characters and the marks that reorder text spelt out.
function M.inert(text)
  text = text:gsub("\r?\n", " "):gsub("\t", " ")
  text = text:gsub("[%z\1-\31\127]", function(character)
    return spell(character:byte())
  end)
  text = text:gsub("\194([\128-\159])", function(last)
    return spell(last:byte())
  end)
  text = text:gsub("\226\128([\170-\174])", function(last)
    return spell(0x2000 + last:byte() - 128)
  end)
  text = text:gsub("\226\129([\166-\169])", function(last)
    return spell(0x2040 + last:byte() - 128)
  end)
  return text
end

function M.lines(text)
  return vim.tbl_map(M.inert, vim.split(vim.trim(text), "\r?\n"))
end

--- Shortens an inert line to that many screen cells.
function M.fit(line, width)
  if vim.fn.strwidth(line) <= width then
    return line
  end
  local length = width
  repeat
    length = length - 1
    line = vim.fn.strcharpart(line, 0, length)
  until length <= 0 or vim.fn.strwidth(line) < width
  return line .. "…"
end

function M.count(number, noun)
  return ("%d %s%s"):format(number, noun, number == 1 and "" or "s")
end

return M
