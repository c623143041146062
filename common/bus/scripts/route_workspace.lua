#!lua flags=allow-oom
-- Publishes a request that needs no session to a worker that holds its workspace, or answers it with a listing.
-- include routed
-- include workspaces
local id, kind, gateway, number, deadline, json, payload = take(), take(), take(), take(), take(), take(), take()
local action, is_recovering = take(), take() == '1'
local user, name = id:match('^(.*):(.*)$')
local SHOWN_SESSIONS = 5
local overview = read_workspace_overview()

local function quoted_list(texts)
  local quoted = {}
  for i, text in ipairs(texts) do
    quoted[i] = quote(text)
  end
  return json_list(quoted)
end

local function describe(workspace, sessions)
  local dirs = dirs_holding(overview, user .. ':' .. workspace)
  local _, reason = workspace_obstacle(overview, user .. ':' .. workspace, dirs)
  local rest = reason and '"available":false,"reason":' .. quote(reason)
    or dirs[1] == FOLDER and '"available":true,"folder":true,"reach":' .. overview.servers[FOLDER][1].reach
    or string.format('"available":true,"quota_mb":%d', overview.servers[dirs[1]][1].quota_mb)
  return '{"workspace":"' .. workspace .. '","sessions":' .. quoted_list(sessions or {}) .. ',' .. rest .. '}'
end

local function list()
  local names, entries, sessions = {}, {}, sessions_by_workspace(user)
  for dir in pairs(overview.holders) do
    for _, held in ipairs(call('ZRANGEBYLEX', key('workspaces', dir), '[' .. user .. ':', '(' .. user .. ';')) do
      table.insert(names, held:sub(#user + 2))
    end
  end
  table.sort(names)
  for i, workspace in ipairs(names) do
    entries[#entries + 1] = workspace ~= names[i - 1] and describe(workspace, sessions[workspace]) or nil
  end
  local unheard = overview.unheard[1] and ',"unheard_workers":' .. quoted_list(overview.unheard) or ''
  return '{"route":"answered","reply":{"workspaces":' .. json_list(entries) .. unheard .. '}}'
end

-- Always the same worker for a workspace, so that one worker counts all of its uploads against the quota.
local function choose_server(dir)
  local best, best_rank, best_dir
  for offered, servers in pairs(overview.servers) do
    for _, server in ipairs((offered == dir or (not dir and offered ~= FOLDER)) and servers or {}) do
      local rank = (server.is_draining and '1' or '0') .. redis.sha1hex(server.name .. id)
      if not best or rank < best_rank then
        best, best_rank, best_dir = server, rank, offered
      end
    end
  end
  return best, best_dir
end

local function check_unused(dir)
  local sessions = dir ~= FOLDER and sessions_by_workspace(user)[name]
  return sessions and refusal('conflict', 'The workspace `' .. name .. '` is used by ' .. (sessions[2] and 'the sessions ' or 'the session ')
    .. table.concat(sessions, ', ', 1, math.min(#sessions, SHOWN_SESSIONS)) .. (#sessions > SHOWN_SESSIONS and ' and others.' or '.'),
    'Close them first, paused and lost ones too.')
end

if is_recovering or (action == 'list' and overview.is_unsettled) then
  return AGAIN
elseif not next(overview.servers) and not next(overview.holders) then
  return check_workspaces_are_on(overview)
    or refusal('unavailable', 'No worker is running, so workspaces cannot be reached.', 'Start one with: kernelgate worker --redis URL')
elseif action == 'list' then
  return list()
end

-- One that nobody has listed still goes to a worker: its folder may have been put there a moment ago.
local dir, reply = locate_workspace(overview, id)
reply = reply or (action == 'make' and not dir and check_workspaces_are_on(overview)) or (action == 'delete' and check_unused(dir))
if reply then
  return reply
end
local server, server_dir = choose_server(dir)
if not server then
  return refusal('unavailable', 'No worker is running, so workspaces cannot be reached.', 'Start one with: kernelgate worker --redis URL')
end
if action == 'make' and not dir then
  reserve_workspace(id, server_dir)
elseif action == 'delete' and dir ~= FOLDER then
  -- No session may start on it until its worker has reported, or can no longer take this request.
  call('SET', key('workspace_mark', id), DELETING, 'PXAT', deadline + 1000)
end
local message = envelope(kind, {id = id, incarnation = 'workspace'}, gateway, number, deadline, json, payload)
return send_direct(server.run, message)
