#!lua flags=allow-oom
-- A worker's first call after each connection. Redis may be empty, or behind what the worker has done.
-- include append
-- include describe
-- include ownership
local run, name, max_sessions, timeout_ms, started_at, info = take(), take(), take(), take(), take(), take()
local draining, is_first, last_read, ttl_ms = take(), take() == '1', take(), take_number()
if call('EXISTS', key('dead', run)) == 1 then
  return '{"dead":true}'
end

local lost, has_twin = {}, false
for _, other in ipairs(is_first and call('SMEMBERS', WORKERS) or {}) do
  if other ~= run and call('HGET', key('worker', other), 'name') == name then
    if is_connected(other) then
      has_twin = true
    else
      for _, execution in ipairs(bury(other, 'died and was started again', ttl_ms)) do
        table.insert(lost, execution)
      end
    end
  end
end

-- An earlier version keeps no list of users, so those who have only sessions that it paused are added here.
if is_first then
  local users = {}
  for _, id in ipairs(call('ZRANGE', EXPIRY, -50000, -1)) do
    users[id:match('^(.*):')] = true
  end
  for user in pairs(users) do
    count_user(user)
  end
end

call('SADD', WORKERS, run)
call('HSET', key('worker', run), 'name', name, 'max_sessions', max_sessions, 'timeout_ms', timeout_ms,
  'started_at', started_at, 'info', info, 'heartbeat_at', now_ms())
for _, field in ipairs({'beat', 'free_memory_mb', 'draining'}) do
  call('HSETNX', key('worker', run), field, 0)
end
if draining == '1' then
  call('HSET', key('worker', run), 'draining', 1)
end
-- New entries must come after the last one read, even if this Redis's clock is behind. It fails if they already do.
redis.pcall('XADD', key('inbox', run), last_read, 'm', '')

local function was_read(entry)
  local time, count = entry:match('(%d+)-(%d+)')
  local last_time, last_count = last_read:match('(%d+)-(%d+)')
  return tonumber(time) < tonumber(last_time) or (time == last_time and tonumber(count) <= tonumber(last_count))
end

local held = {}
while more_arguments() do
  held[take()] = true
end
for _, id in ipairs(call('SMEMBERS', key('owned', run))) do
  local session = load_session(id)
  if session and not held[id] and was_read(call('HGET', session.key, 'entry')) then
    leap(session, session.seq)
    lose(session, 'Redis lost the latest changes to this session.', ttl_ms, lost)
  end
end
return '{"lost":' .. json_list(lost) .. ',"has_twin":' .. tostring(has_twin) .. '}'
