#!lua flags=allow-oom
-- For data that has come back from an archive, perhaps on another host and long after it was copied.
-- include append
-- include describe
-- include ownership
-- include audit
local ttl_ms = take_number()
if (call('GET', prefix .. 'format') or FORMAT) ~= FORMAT then
  return redis.error_reply('its records are from a newer kernelgate.')
end

local REASON = 'It was restored from a backup.'
local function pause(session)
  abandon_work(session, REASON, 'The code may have run in part. The next cell goes on from the last checkpoint.', {})
  if call('HEXISTS', session.key, 'is_child') == 1 then
    close_unowned(session, 'Its parent session has ended or paused.')
    return
  end
  append_status(session, 'paused', REASON, expiry_time(session, ttl_ms))
  publish_events(session)
  set_aside(session, 'paused', ttl_ms)
  call('HSET', session.key, 'archive_epoch', session.epoch)
end

for _, run in ipairs(call('SMEMBERS', WORKERS)) do
  for _, id in ipairs(call('SMEMBERS', key('owned', run))) do
    local session = load_session(id)
    -- One that was already leaving ends as it was about to.
    if session and session.run == run and not ({paused = true, closed = true, lost = true})[session.state] then
      pause(session)
    end
  end
  bury(run, 'was replaced when a backup was restored', ttl_ms)
end
-- Until the next record is written, so that the setting which the new `up` has decides what is too old.
call('HDEL', AUDIT_INDEX, 'kept_ms')

local sessions, lost, checkpoints = {}, 0, {}
for _, id in ipairs(call('ZRANGE', EXPIRY, 0, -1)) do
  sessions[#sessions + 1] = load_session(id) -- None, if Redis has evicted its record.
end
for _, session in ipairs(sessions) do
  local id = session.id
  call('ZADD', EXPIRY, 'GT', expiry_time(session, ttl_ms), id)
  lost = lost + (session.state == 'lost' and 1 or 0)
  local descriptions = waiting_parcels(session)
  table.insert(descriptions, json_or_null(call('HGET', session.key, 'checkpoint')))
  for _, description in ipairs(descriptions) do
    local checkpoint = description:match('"id":"(%l+%-%d+%-[%x-]+)"')
    if checkpoint then
      table.insert(checkpoints, string.format('{"id":"%s","until":%d}', checkpoint, call('ZSCORE', EXPIRY, id)))
    end
  end
end
return string.format('{"sessions":%d,"lost":%d,"checkpoints":%s}', #sessions, lost, json_list(checkpoints))
