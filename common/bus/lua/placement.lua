-- Choosing a session's worker. Workers publish what they offer, and a session records what it needs; both are
-- {KIND: [values]}. A kind that a worker does not mention is left for that worker to judge.
-- include workspaces
local function is_same(needed, offered)
  return needed == offered
end
local function is_within(path, folder)
  local start = folder:gsub('/*$', '') .. '/'
  return (path .. '/'):sub(1, #start) == start
end
local MATCHES = {read_mount = is_within, write_mount = is_within}

-- A sandbox serves the sessions that have run in it or in a weaker one.
local TIERS_SERVED = {none = {'none'}, landlock = {'none', 'landlock'}, bubblewrap = {'none', 'landlock', 'bubblewrap'}}

-- A session that is giving way no longer counts against its worker's slots, unless it takes longer than this.
local LEAVING_MS = 600000

-- cjson refuses what is nested very deeply, as a prompt in a checkpoint's description can be.
local function decode_object(json)
  local _, value = pcall(cjson.decode, json_or_null(json))
  return type(value) == 'table' and value or {}
end

local function minor_version(python)
  return type(python) == 'string' and python:match('^%d+%.%d+') or nil
end

local function needs_of_options(json)
  local options, needs = decode_object(json), {}
  needs.environment = {options.environment or 'default'}
  needs.feature = options.network == true and {'network'} or nil
  for _, mount in ipairs(type(options.mounts) == 'table' and options.mounts or {}) do
    local kind = mount.read_only == false and 'write_mount' or 'read_mount'
    needs[kind] = needs[kind] or {}
    table.insert(needs[kind], mount.host_path)
  end
  return needs
end

-- With them comes a script's reply, if the session's workspace cannot be had.
local function needs_of_session(session)
  local record = call('HMGET', session.key, 'needs', 'details', 'checkpoint', 'workspace', 'folder_run')
  -- The options can be large, so they are decoded only once.
  local needs = record[1] and cjson.decode(record[1]) or needs_of_options(call('HGET', session.key, 'options'))
  call('HSETNX', session.key, 'needs', quote(needs))
  local details = decode_object(record[2])
  needs.folder_run = {record[5] or nil} -- Only a wish: no worker offers this kind.
  needs.sandbox = {details.sandbox}
  -- A child has its parent's, which only its details name.
  needs.environment = details.environment and {details.environment} or needs.environment or {'default'}
  local checkpoint = decode_object(record[3])
  needs.python = {minor_version(checkpoint.python)}
  needs.checkpoint_format = {checkpoint.format}
  local reply = record[4] and need_workspace(needs, session.user .. ':' .. record[4], false)
  if reply then
    needs.workspace_dir = {'none'}
  end
  return needs, reply
end

local function meets(offers, needs)
  for kind, values in pairs(needs) do
    for _, needed in ipairs(offers[kind] and values or {}) do
      local found = false
      for _, offered in ipairs(offers[kind]) do
        found = found or (MATCHES[kind] or is_same)(needed, offered)
      end
      if not found then
        return false
      end
    end
  end
  return true
end

local function load_worker(run, now)
  local fields = call('HMGET', key('worker', run), 'max_sessions', 'free_memory_mb', 'draining', 'heartbeat_at', 'timeout_ms', 'info')
  local info, max_sessions, owned = decode_object(fields[6]), tonumber(fields[1]), call('SCARD', key('owned', run))
  local offers = info.offers or {}
  offers.sandbox = offers.sandbox or TIERS_SERVED[info.sandbox]
  offers.environment = offers.environment or {'default'}
  offers.checkpoint_format = offers.checkpoint_format or {1}
  offers.workspace_dir = offers.workspace_dir or {}
  local worker = {run = run, offers = offers, environments = info.environments or {}, is_open = fields[3] == '0' and is_connected(run)}
  worker.environments.default = info
  -- A worker from before there were offers does not know the request `give_way` either.
  worker.can_give_way = info.offers ~= nil
  -- Sessions that are giving way are still there, so they may take it only a little past its slots.
  worker.may_overfill = owned < max_sessions + math.max(8, max_sessions / 8)
  worker.slots = worker.may_overfill and max_sessions - owned + call('ZCOUNT', key('leaving', run), now - LEAVING_MS, '+inf') or 0
  -- Memory counts once it is scarcer than slots, at a guess of what a working session takes.
  worker.room = math.min(worker.slots, 1 + fields[2] / 64) + worker.slots / 1000
  -- Frozen sessions give their slots up, so it has room, but another worker may have some that costs nothing.
  if worker.slots <= call('SCARD', key('frozen', run)) then
    worker.room = worker.room / 1e6
  end
  -- One that is late with its heartbeat comes last, but after an outage of Redis all of them are.
  if now - fields[4] > fields[5] / 2 then
    worker.room = worker.room / 1e9
  end
  return worker
end

-- The workers that take sessions and meet the needs, full or not.
local function fitting_workers(needs)
  local workers, now = {}, now_ms()
  for _, run in ipairs(call('SMEMBERS', WORKERS)) do
    local worker = load_worker(run, now)
    local environment = worker.environments[needs.environment and needs.environment[1] or 'default']
    worker.offers.python = {environment and minor_version(environment.python)}
    if worker.is_open and meets(worker.offers, needs) then
      -- The worker that has a session's newest files comes first, if it has a slot.
      worker.room = needs.folder_run and needs.folder_run[1] == run and math.huge or worker.room
      table.insert(workers, worker)
    end
  end
  return workers
end

local function workspace_dir_of(run)
  return load_worker(run, now_ms()).offers.workspace_dir[1]
end

-- The run of the one with the most room, or `preferred` if that has any. Nil if all are full.
local function roomiest(workers, preferred)
  local best
  for _, worker in ipairs(workers) do
    if worker.slots > 0 and worker.run == preferred then
      return preferred
    end
    if worker.slots > 0 and (not best or worker.room > best.room) then
      best = worker
    end
  end
  return best and best.run
end
