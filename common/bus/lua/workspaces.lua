-- Where workspaces are. Each `workspaces.dir` has an id, so workers on a shared file system offer the same one.
-- Their disks are the truth: Redis holds only what workers have listed, and they list it again if that is lost.
-- A workspace's `id` is USER:NAME.
local WORKSPACE_DIRS, KNOWN_DIRS = prefix .. 'workspace_dirs', prefix .. 'known_workspace_dirs'
-- Stands for a dir where a worker serves the operator's own folder as this workspace.
local FOLDER, FOLDER_ID = 'folder', 'operator:default'
-- A workspace's mark is the dir where it is being made or has just been made, or one of these.
local DELETING, DELETED, MARK_MS = 'deleting', 'deleted', 60000
local FORGET = 'DELETE /v1/workers/NAME/workspaces'
local WAIT_FOR_WORKER = 'Try again when that worker is back. If it is gone for good, an admin can send ' .. FORGET .. '.'

-- `servers` maps a dir to the workers that can be reached for it. `holders` maps each dir that has workspaces to a
-- worker's name, and `unheard` names those whose lists Redis lacks. `is_running` goes by a worker's name.
local function read_workspace_overview()
  local overview = {servers = {}, holders = read_hash(WORKSPACE_DIRS) or {}, unheard = {}, is_running = {}}
  for _, run in ipairs(call('SMEMBERS', WORKERS)) do
    local fields = call('HMGET', key('worker', run), 'name', 'info', 'draining', 'has_listed')
    local info = cjson.decode(fields[2])
    local dirs = info.offers and info.offers.workspace_dir
    overview.released = overview.released or (not dirs and fields[1])
    for _, dir in ipairs(dirs and is_connected(run) and dirs or {}) do
      overview.is_unsettled = overview.is_unsettled or not fields[4]
      overview.is_running[fields[1]] = true
      overview.servers[dir] = overview.servers[dir] or {}
      table.insert(overview.servers[dir], {run = run, name = fields[1], is_draining = fields[3] == '1', quota_mb = info.workspace_quota_mb,
        reach = info.folder_reach})
    end
  end
  for dir, name in pairs(overview.holders) do
    if call('EXISTS', key('workspaces', dir)) == 0 then
      table.insert(overview.unheard, name)
    end
  end
  table.sort(overview.unheard)
  return overview
end

local function dirs_holding(overview, id)
  if id == FOLDER_ID and overview.servers[FOLDER] then
    return {FOLDER}
  end
  local dirs, former = {}, nil
  for dir, worker in pairs(overview.holders) do
    local holds = call('ZSCORE', key('workspaces', dir), id)
    -- A dir that its worker no longer uses counts only if the workspace has not been moved to another.
    if holds and not overview.servers[dir] and overview.is_running[worker] then
      former = dir
    elseif holds then
      table.insert(dirs, dir)
    end
  end
  return dirs[1] and dirs or {former}
end

-- The code, message and hint that say why a workspace in `dirs` cannot be used; nothing if it can.
local function workspace_obstacle(overview, id, dirs)
  local name = id:match(':(.*)$')
  if dirs[2] then
    return 'conflict', 'The workers ' .. overview.holders[dirs[1]] .. ' and ' .. overview.holders[dirs[2]]
      .. ' each hold a different workspace called `' .. name .. '`.', 'The operator can rename one of the two folders in workspaces.dir.'
  elseif overview.servers[dirs[1]] then
    return
  end
  local worker = overview.holders[dirs[1]]
  if overview.is_running[worker] then
    return 'unavailable', 'The workspace `' .. name .. '` is in a workspaces.dir that the worker ' .. worker .. ' no longer has.',
      'The operator can mount it again, or move the workspace to the new one. To give it up, an admin can send ' .. FORGET .. '.'
  end
  return 'unavailable', 'The workspace `' .. name .. '` is on the worker ' .. worker .. ', which is away.', WAIT_FOR_WORKER
end

-- Gives the workspace's dir; or nil and a script's reply; or nothing, if there is no such workspace.
local function locate_workspace(overview, id)
  local mark, dirs = call('GET', key('workspace_mark', id)), dirs_holding(overview, id)
  if mark == DELETING or (overview.is_unsettled and not dirs[1]) then
    return nil, '{"route":"again"}'
  end
  dirs[1] = dirs[1] or (overview.servers[mark] and mark) or nil
  if not dirs[1] and overview.unheard[1] then
    return nil, refusal('unavailable', 'The workspace `' .. id:match(':(.*)$') .. '` may be on the worker ' .. overview.unheard[1]
      .. ', which has not listed its workspaces since Redis lost its data.', WAIT_FOR_WORKER)
  elseif not dirs[1] then
    return nil
  end
  local code, message, hint = workspace_obstacle(overview, id, dirs)
  if code then
    return nil, refusal(code, message, hint)
  end
  return dirs[1]
end

-- A released worker would ignore the option, and give the session an empty folder that `close` deletes.
local function check_workspaces_are_on(overview)
  return overview.released and refusal('conflict', 'Workspaces are off until every worker has been upgraded, and '
    .. overview.released .. ' has not.', 'The operator can upgrade or stop that worker.')
end

-- Keeps other requests from making the same workspace elsewhere, until its worker has reported it.
local function reserve_workspace(id, dir)
  call('SET', key('workspace_mark', id), dir, 'PX', MARK_MS)
end

-- The names of a user's sessions, by workspace. An earlier version closes sessions without updating the index.
local function sessions_by_workspace(user)
  local found = {}
  for name, workspace in pairs(read_hash(key('workspace_sessions', user)) or {}) do
    if call('HGET', key('session', user .. ':' .. name), 'workspace') == workspace then
      found[workspace] = found[workspace] or {}
      table.insert(found[workspace], name)
    end
  end
  for _, names in pairs(found) do
    table.sort(names)
  end
  return found
end

-- For a session that is about to be placed on the workspace `id`: adds that to its needs, or gives a script's reply.
-- A new workspace adds no need.
local function need_workspace(needs, id, is_new_session)
  local overview = read_workspace_overview()
  local dir, reply = locate_workspace(overview, id)
  reply = (is_new_session and check_workspaces_are_on(overview)) or reply
  if reply then
    return reply
  elseif not dir then
    return not is_new_session and refusal('conflict', "The session's workspace `" .. id:match(':(.*)$') .. '` is no longer there.',
      'Put its folder back, make it anew by uploading a file to it, or close the session.') or nil
  end
  needs.workspace_dir = {dir}
  for _, server in ipairs(overview.servers[dir]) do
    if not server.is_draining then
      return nil
    end
  end
  return refusal('unavailable', 'The workspace `' .. id:match(':(.*)$') .. '` is on the worker ' .. overview.servers[dir][1].name
    .. ', which is draining.', 'Try again when that worker has been started again.')
end
