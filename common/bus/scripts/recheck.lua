#!lua flags=allow-oom
-- A follower's first call after an outage, in which Redis may have lost events that the follower has had. Notes how
-- far it got, and says `renumbered` if newer events already have such numbers. `start` begins its last event.
local id, incarnation, cursor, start = take(), take(), take_number(), take()
local session = load_session(id)
if session and session.incarnation == incarnation
  and cursor > math.max(session.seq, tonumber(call('HGET', session.key, 'seen')) or 0) then
  call('HSET', session.key, 'seen', cursor)
end

local function time_of(json)
  return tonumber(json:match('^{.-"time":(%d+)'))
end

local entry = call('XREVRANGE', key('log', incarnation), cursor, '-', 'COUNT', 1)[1]
if entry and time_of(start) and (time_of(entry[2][6]) or 0) > time_of(start) then
  return '{"renumbered":true}'
end
return '{}'
