#!lua
-- A worker's one write for a session: its events, then perhaps giving it up, then the replies that waited for both.
-- include append
-- include fence

local time, log_bytes, version, details, checkpoint, last_save = take(), take(), take_number(), take(), take(), take()
if details ~= '' then
  set_record(session, version, 'details', details, 'checkpoint', checkpoint, 'last_save', last_save)
  -- Transfers and commands change the details, and leave no event.
  call('HSET', session.key, 'active_at', time)
  -- A gateway or worker of an earlier version may have placed the session, and those do not count it.
  call('ZADD', USERS, call('SCARD', key('live', session.user)), session.user)
end

for _ = 1, take_number() do
  local seq, kind, execution, prompt, state, memo, json = take_number(), take(), take(), take(), take(), take(), take()
  -- An event that is already there was sent again because its acknowledgement was lost.
  if seq > session.seq then
    append_event(session, seq, kind, execution, prompt, state, memo, json)
  end
end
publish_events(session, time, 'log_bytes', log_bytes)

for _ = 1, take_number() do
  call('PUBLISH', key('replies', take()), take())
end

if not more_arguments() then
  return 'ok'
end

-- include describe
-- include ownership
-- include placement
-- include heirs
local how, ttl_ms, last_read, first_seq = take(), take_number(), take(), take()
local wakes = cjson.decode(take()) -- By request type.
call('HSET', session.key, 'log_bytes', log_bytes)
trim_log(incarnation, first_seq)

-- The requests that this worker will not serve: those it hands back, then those it has not read yet.
local waiting, is_wanted = {}, how == 'moved'
local function pass_on(message)
  local kind, gateway = message:match('^(%S+) %S+ %S+ (%S+)')
  is_wanted = is_wanted or ((how == 'paused' or how == 'frozen') and wakes[kind])
  -- If nobody awaits its reply and it wakes nothing, it was meant for this worker alone.
  if gateway ~= '.' or wakes[kind] then
    table.insert(waiting, message)
  end
end
while more_arguments() do
  pass_on(take())
end
for _, entry in ipairs(call('XRANGE', key('inbox', run), '(' .. last_read, '+')) do
  local message = entry[2][#entry[2]]
  if message:match('^%S+ (%S+)') == id then
    pass_on(message)
  end
end

if how == 'closed' then
  forget(session)
else
  set_aside(session, how == 'lost' and 'lost' or 'paused', ttl_ms)
end
if how == 'frozen' then
  mark_frozen(session, run)
end

-- A child's parent may have to wake first, so its gateways route its requests anew.
is_wanted = is_wanted and call('HEXISTS', session.key, 'is_child') == 0
local heir = is_wanted and pass_to_heir(session)
-- An agent's question is still open, so it stays in the inbox. Only a worker can post it or time it out: see beat.lua.
if how == 'moved' and not heir and call('EXISTS', key('open', incarnation)) == 1 then
  call('SADD', key('asking', session.user), session.name)
  if is_wanted then
    call('SADD', prefix .. 'stranded', id)
  end
end
for _, message in ipairs(waiting) do
  local gateway, number = message:match('^%S+ %S+ %S+ (%S+) (%S+)')
  if heir then
    deliver(heir, message)
  else
    call('PUBLISH', key('replies', gateway), 'again ' .. number .. ' 0\n')
  end
end
return 'ok'
