#!lua flags=allow-oom
-- A worker's heartbeat, which also does the cluster's chores. It works on a full Redis, so that no one looks dead.
-- include append
-- include describe
-- include ownership
-- include records
-- include audit
local run, beat, free_memory_mb, draining, metrics, last_read = take(), take(), take(), take(), take(), take()
local is_news = take() == '1'
local CHORES, KEPT_DISCARDS, WAKINGS = 100, 1000, 10
local worker = key('worker', run)
if call('EXISTS', worker) == 0 then
  return '{"missing":true}'
end

local now = now_ms()
call('HSET', worker, 'beat', beat, 'heartbeat_at', now, 'free_memory_mb', free_memory_mb, 'metrics', metrics)
if draining == '1' then
  call('HSET', worker, 'draining', 1)
end
call('XTRIM', key('inbox', run), 'MINID', last_read)
call('XDEL', key('inbox', run), last_read)
call('DEL', key('unread', run))
if is_news then
  signal('workers', '{}')
end

sweep_records()
expire_audit()
for _, id in ipairs(call('ZRANGEBYSCORE', EXPIRY, 0, now, 'LIMIT', 0, CHORES)) do
  local session = load_session(id)
  if session then
    close_unowned(session, 'It was not resumed in time (bus.paused_ttl_s).')
  else
    call('ZREM', EXPIRY, id) -- Redis has evicted its record.
  end
  mark_expired(id, now)
end
-- Sessions with an open question that no worker could take when theirs left.
local STRANDED = prefix .. 'stranded'
if draining == '0' and call('EXISTS', STRANDED) == 1 then
-- include placement
-- include heirs
  for _, id in ipairs(call('SRANDMEMBER', STRANDED, WAKINGS)) do
    local session = load_session(id)
    local is_stranded = session and session.state == 'paused' and call('EXISTS', key('open', session.incarnation)) == 1
    if not is_stranded or pass_to_heir(session) then
      call('SREM', STRANDED, id)
    end
  end
end
local discards = draining == '0' and call('LPOP', DISCARDS, CHORES) or {}
if discards[1] then
  call('RPUSH', key('discarding', run), unpack(discards))
  call('LTRIM', key('discarding', run), -KEPT_DISCARDS, -1)
end

-- The newest that every worker reads. Each lists its newest first, and those that list none read only format 1.
local checkpoint_format = 1000
for _, other in ipairs(call('SMEMBERS', WORKERS)) do
  local newest = (call('HGET', key('worker', other), 'info') or ''):match('"checkpoint_format": *%[(%d+)')
  checkpoint_format = math.min(checkpoint_format, tonumber(newest or 1))
end
return '{"drain":' .. tostring(call('HGET', worker, 'draining') == '1') .. ',"discards":' .. json_list(discards)
  .. ',"checkpoint_format":' .. checkpoint_format .. '}'
