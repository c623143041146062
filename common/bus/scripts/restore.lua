#!lua flags=allow-oom
-- Brings Redis up to date with a live session, as of the last event that it acknowledged.
-- include append
-- include describe
-- include ownership
local id, incarnation, run, epoch, seq = take(), take(), take(), take_number(), take_number()
local state, created_at, options = take(), take_number(), take()
local version, details, checkpoint, running_jobs = take_number(), take(), take(), json_or_null(take())
if call('EXISTS', key('worker', run)) == 0 then
  return 'missing'
end

local session = load_session(id)
if session and session.incarnation ~= incarnation then
  if tonumber(call('HGET', session.key, 'created_at')) >= created_at then
    return 'fenced'
  end
  forget(session)
  session = nil
elseif session and (session.epoch > epoch or (session.epoch == epoch and session.run ~= run)) then
  return 'fenced'
elseif session and session.epoch == epoch and session.seq >= seq then
  set_record(session, version, 'details', details, 'checkpoint', checkpoint)
  return 'ok'
elseif not session and call('EXISTS', key('closed', incarnation)) == 1 then
  return 'fenced'
end

session = session or new_session(id, incarnation, options, created_at)
set_owner(session, run, epoch, state)
session.seq = seq
call('HSET', session.key, 'seq', seq)
set_record(session, version, 'details', details, 'checkpoint', checkpoint)
local were_open = open_executions(session)
call('DEL', key('open', incarnation))
while more_arguments() do
  call('HSET', key('open', incarnation), take(), take())
  call('SADD', key('asking', session.user), session.name)
end
local LOST_END = 'It has ended, but Redis lost the record of how.'
-- The `done` of these was among the lost events. Whoever asks after them must not wait for ever.
for _, execution in ipairs(were_open) do
  if call('HEXISTS', key('open', incarnation), 'x' .. execution.id) == 0 then
    local members = lost_members(execution.id, 'kept', LOST_END,
      'The code may have run. Look at what it should have made before you run it again.')
    remember_end(session, execution.id, own_event(session, 'done', seq, members))
  end
end
-- So too for jobs, if the session has had any. They are not in `open`, whose fields release 0.1 reads.
if running_jobs ~= 'null' then
  local running = cjson.decode(running_jobs)
  for job, entry in pairs(read_hash(key('ids', incarnation)) or {}) do
    if entry:find('^"id":"[^"]*","type":"job_started"') and not entry:find(',"end":', 1, true) and not running[job] then
      remember_end(session, job, own_event(session, 'job_done', seq,
        '"job":"' .. job .. '","status":"lost","exit_code":null,"reason":' .. quote(LOST_END)))
    end
  end
end
call('PUBLISH', key('events', incarnation), notice(session, 'more'))
return 'ok'
