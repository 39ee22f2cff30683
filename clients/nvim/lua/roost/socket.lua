-- Where the daemon's socket is, and whose it is. The path rules are roost_protocol/paths.py's.
local uv = vim.uv or vim.loop

local M = {}

local PATH_BYTES = 107
local REMEDY = " Set ROOST_SOCKET to a path of your own."

function M.path()
  local chosen = vim.env.ROOST_SOCKET or ""
  if chosen ~= "" then
    return vim.fn.simplify(chosen:sub(1, 1) == "/" and chosen or uv.cwd() .. "/" .. chosen)
  end
  local runtime = vim.env.XDG_RUNTIME_DIR or ""
  if runtime:sub(1, 1) ~= "/" then
    runtime = "/run/user/" .. uv.getuid()
    if vim.fn.isdirectory(runtime) == 0 then
      return ("/tmp/roost-%d/roost.sock"):format(uv.getuid())
    end
  end
  return runtime:gsub("/$", "") .. "/roost/roost.sock"
end

local function others_can_swap_files_in(folder)
  local status = uv.fs_lstat(folder)
  if not status or status.type ~= "directory" then
    return true
  end
  -- In a user namespace the system's folders belong to some uid other than 0.
  local is_trusted = status.uid == uv.getuid() or status.uid == uv.fs_stat("/").uid
  local is_open_to_all = math.floor(status.mode / 2) % 2 == 1
  local is_sticky = math.floor(status.mode / 512) % 2 == 1
  return not is_trusted or (is_open_to_all and not is_sticky)
end

--- The path to connect to; or nil and why not; or nothing, if there is no socket yet.
--- A session hands over the whole environment, and libuv cannot ask who is listening. So the socket
--- must be the user's, in folders where nobody else can replace it after this check.
function M.verify(path)
  local real = uv.fs_realpath(path)
  if #(real or path) > PATH_BYTES then
    return nil, ("%s is longer than %d bytes.%s"):format(real or path, PATH_BYTES, REMEDY)
  end
  local status = real and uv.fs_lstat(real)
  if not status then
    return nil
  elseif status.uid ~= uv.getuid() then
    return nil, ("%s belongs to another user (uid %d).%s"):format(path, status.uid, REMEDY)
  elseif status.type ~= "socket" then
    return nil, ("%s is not a socket.%s"):format(path, REMEDY)
  end
  for slash in real:gmatch("()/") do
    local folder = real:sub(1, math.max(slash - 1, 1))
    if others_can_swap_files_in(folder) then
      return nil, ("Another user can replace the socket in %s.%s"):format(folder, REMEDY)
    end
  end
  return real
end

--- The pid in the lock file, if it lives. Connecting to find out would make systemd start a daemon.
function M.daemon_pid(path)
  local lock = path .. ".lock"
  local status = uv.fs_lstat(lock)
  local file = status and status.type == "file" and io.open(lock)
  if not file then
    return nil
  end
  local pid = tonumber((file:read(10) or ""):match("^[1-9]%d*") or "")
  file:close()
  return pid and uv.kill(pid, 0) == 0 and pid or nil
end

return M
