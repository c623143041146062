#!lua flags=allow-oom
-- A worker says what its workspaces.dir holds: "all" of it, or that one workspace is "present" or "absent".
-- With "unreadable" it cannot tell. The reply has the dirs that hold any, for it to remember.
-- include workspaces
local run, dir, news = take(), take(), take()
local worker, held = call('HGET', key('worker', run), 'name'), key('workspaces', dir)
if not worker then
  return refusal('unavailable', 'The worker is not registered just now.')
end

local function add_holder(holder, name)
  call('SADD', KNOWN_DIRS, holder)
  if call('HSET', WORKSPACE_DIRS, holder, name) == 1 then
    signal('workspaces', '{}')
  end
end

-- A mark is newer than the worker's look at its disk may be, so the list does not overrule it.
local is_settled = true
local function correct(command, id, ...)
  local mark = call('GET', key('workspace_mark', id))
  if mark == DELETING or mark == (command == 'ZADD' and DELETED or dir) then
    is_settled = false
  else
    call(command, held, ...)
  end
end

if news == 'present' then
  local id = take()
  local is_new = call('ZADD', held, 0, id) == 1
  if is_new or (take() == '1' and call('GET', key('workspace_mark', id)) == DELETING) then
    reserve_workspace(id, dir)
  end
elseif news == 'absent' then
  local id = take()
  call('ZREM', held, id)
  call('SET', key('workspace_mark', id), DELETED, 'PX', MARK_MS)
else
  -- Dirs that only this worker still knows of hold workspaces that nobody may make a second time.
  for other, name in pairs(cjson.decode(take())) do
    if call('SISMEMBER', KNOWN_DIRS, other) == 0 then
      add_holder(other, name)
    end
  end
  local missing = {}
  for _, id in ipairs(news == 'all' and call('ZRANGE', held, 0, -1) or {}) do
    missing[id] = true
  end
  while more_arguments() do
    local id = take()
    if not missing[id] then
      correct('ZADD', id, 0, id)
    end
    missing[id] = nil
  end
  for id in pairs(missing) do
    correct('ZREM', id, id)
  end
  call('HSET', key('worker', run), 'has_listed', 1)
end

if call('EXISTS', held) == 1 then
  add_holder(dir, worker)
elseif news ~= 'unreadable' and call('HDEL', WORKSPACE_DIRS, dir) == 1 then
  signal('workspaces', '{}')
end
return '{"is_settled":' .. tostring(is_settled) .. ',"holders":' .. quote(read_hash(WORKSPACE_DIRS) or {}) .. '}'
