-- The logs that no worker's budget covers, of the kinds 'paused' and 'closed'. A user keeps up to a quarter of their
-- quota of each kind. `KIND_logs:USER` has "BYTES INCARNATION SESSION" for each, by age. It needs usage.
local CLOSED_LOG_S, IDLE_LOG_BYTES = 60, prefix .. 'idle_log_bytes'

local function unlist_log(kind, user, log)
  local sum = kind .. ':' .. user
  if call('ZREM', key(kind .. '_logs', user), log) == 1 and call('HINCRBY', IDLE_LOG_BYTES, sum, '-' .. log:match('^%d+')) <= 0 then
    call('HDEL', IDLE_LOG_BYTES, sum)
  end
end

local function empty_log(log)
  local incarnation, id = log:match('^%d+ (%S+) (.*)$')
  local session = load_session(id)
  if not session or session.incarnation ~= incarnation then
    call('UNLINK', key('log', incarnation), key('parts', incarnation))
  elseif session.run == '' then -- An earlier version may have resumed it.
    call('UNLINK', key('log', incarnation), key('parts', incarnation))
    call('HSET', session.key, 'log_bytes', 0)
  end
end

-- The oldest logs go first, and the newest always stays.
local function list_log(kind, session)
  local logs, sum, now = key(kind .. '_logs', session.user), kind .. ':' .. session.user, now_ms()
  local bytes = call('HGET', session.key, 'log_bytes') + 1
  local log = string.format('%d %s %s', bytes, session.incarnation, session.id)
  for _, expired in ipairs(kind == 'closed' and call('ZRANGEBYSCORE', logs, 0, now - CLOSED_LOG_S * 1000, 'LIMIT', 0, 100) or {}) do
    unlist_log(kind, session.user, expired)
  end
  local room = quota_bytes() / 4 - bytes
  for _ = 1, 1000 do
    local oldest = (tonumber(call('HGET', IDLE_LOG_BYTES, sum)) or 0) > room and call('ZRANGE', logs, 0, 0)[1]
    if not oldest then
      break
    end
    unlist_log(kind, session.user, oldest)
    empty_log(oldest)
  end
  if call('ZADD', logs, now, log) == 1 then
    call('HINCRBY', IDLE_LOG_BYTES, sum, bytes)
  end
  return log
end
