#!lua
-- A worker's one write for a session: its events, then perhaps giving it up, then the replies that waited for both.
-- include events
local id, incarnation, run, epoch = take(), take(), take(), take_number()
local session = load_session(id)
if not session or (session.incarnation == incarnation and session.epoch < epoch) then
  return 'missing'
elseif session.incarnation ~= incarnation or session.epoch ~= epoch or session.run ~= run then
  return 'fenced'
end

local first_seq, log_bytes, details, checkpoint = take(), take(), take(), take()
call('HSET', session.key, 'log_bytes', log_bytes)
if details ~= '' then
  call('HSET', session.key, 'details', details, 'checkpoint', checkpoint)
end

for _ = 1, take_number() do
  local seq, kind, execution, prompt, state, digest, json = take_number(), take(), take(), take(), take(), take(), take()
  -- An event that is already there was sent again because its acknowledgement was lost.
  if seq > session.seq then
    append_event(session, seq, kind, execution, prompt, state, digest, json)
  end
end
publish_events(session)
if first_seq ~= '0' then
  call('XTRIM', key('log', incarnation), 'MINID', first_seq)
end

for _ = 1, take_number() do
  call('PUBLISH', key('replies', take()), take())
end

if not more_arguments() then
  return 'ok'
end

-- include ownership
local how, ttl_ms, last_read = take(), take_number(), take()

-- The requests that this worker will not serve: those it hands back, then those it has not read yet.
local waiting = {}
while more_arguments() do
  table.insert(waiting, take())
end
for _, entry in ipairs(call('XRANGE', key('inbox', run), '(' .. last_read, '+')) do
  local message = entry[2][#entry[2]]
  if message:match('^%S+ (%S+)') == id then
    table.insert(waiting, message)
  end
end

if how == 'closed' then
  forget(session)
else
  set_aside(session, how == 'lost' and 'lost' or 'paused', ttl_ms)
end

local is_wanted = how == 'moved'
for _, message in ipairs(waiting) do
  is_wanted = is_wanted or (how == 'paused' and not NEEDS_NO_KERNEL[message:match('^%S+')])
end
local heir = is_wanted and choose_worker()
if heir then
  assign(session, heir, resume_envelope(session))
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
