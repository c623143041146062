#!lua flags=allow-oom
-- A worker has a folder in which a session last ran at `epoch`, under `last_run`. bus_folders.h has the outcomes.
-- include append
-- include describe
-- include ownership
-- include placement
local run, id, incarnation, folder = take(), take(), take(), take()
local epoch, claimed_at, last_run = take_number(), take_number(), take()
local saved_id, was_recorded, is_unfit, new_parcel, ttl_ms = take(), take() == '1', take() == '1', take(), take_number()
local is_whole = more_arguments()
local created_at, seq, options, details, saved = take(), take(), take(), take(), take()

local session, lost = load_session(id, incarnation), {}
local function names_the_save(field)
  return saved_id ~= '' and session and json_or_null(call('HGET', session.key, field)):find(saved_id .. '"', 1, true) ~= nil
end
local function outcome(word)
  if session and word ~= 'current' and call('HGET', session.key, 'folder_run') == run then
    call('HDEL', session.key, 'folder_run')
  end
  local checkpoint = word == 'current' and is_whole and json_or_null(call('HGET', session.key, 'checkpoint')) or 'null'
  return string.format('{"outcome":"%s","recorded":%s,"lost":%s', word, tostring(names_the_save('checkpoint') == true), json_list(lost))
    .. (checkpoint == 'null' and '' or ',"checkpoint":' .. checkpoint) .. '}'
end

-- Only a record of its end proves that a session was closed: Redis may have lost it instead.
if not session and (call('ZSCORE', ENDED, incarnation) or call('EXISTS', key('closed', incarnation)) == 1) then
  return outcome('drop')
elseif not session and not is_whole then
  return outcome('missing')
elseif not session and load_session(id) then
  return outcome('nameless')
elseif not session then
  -- It gets no event, since a worker that runs it at a later epoch may still restore it, with its own numbers.
  session = new_session(id, incarnation, options, created_at)
  session.epoch = epoch
  set_field(session, session.key, 'details', details)
  leap(session, tonumber(seq))
  set_aside(session, 'lost', ttl_ms)
end

-- Only one worker at a time can use a state folder, so that run is over, whatever its name and heartbeat say.
if session.run == last_run and last_run ~= run and not is_connected(last_run) then
  lost = bury(last_run, 'died and was started again', ttl_ms)
  session = load_session(id, incarnation)
  if not session then
    return outcome('drop')
  end
end

-- worker/folders/folders.c judges an assignment by the same rule. Workers of an earlier version write no `folder`.
local recorded_details = json_or_null(call('HGET', session.key, 'details'))
local last = recorded_details == 'null' and {epoch = 0} or decode_object(recorded_details).folder or {epoch = session.epoch}
local is_newest = last.id == folder or (epoch > last.epoch and claimed_at > (last.at or 0))

-- The session was saved, but its worker ended before Redis heard. The save is still there unless it was discarded.
if is_whole and saved ~= '' and (session.state == 'lost' or is_from_archive(session)) and session.epoch <= epoch + 1
  and epoch >= last.epoch and is_newest and not is_unfit and not names_the_save('checkpoint')
  and (not names_the_save('last_save') or call('LREM', DISCARDS, 0, discard_entry(session, call('HGET', session.key, 'last_save'))) > 0) then
  local older = json_or_null(call('HGET', session.key, 'checkpoint'))
  if older ~= 'null' then
    discard(session, older:sub(1, -2) .. ',"replaced_by":' .. saved .. '}')
  end
  set_field(session, session.key, 'checkpoint', saved)
  if call('EXISTS', key('log', incarnation)) == 1 then
    append_status(session, 'paused', 'Its worker had saved it before it stopped.')
    publish_events(session)
  end
  set_aside(session, 'paused', ttl_ms)
end

-- A checkpoint that was recorded late may expire before its session does, so the folder stays beside it.
local is_held = names_the_save('checkpoint') and not call('HGET', session.key, 'checkpoint'):find('"recorded_late"', 1, true)
if is_held or (was_recorded and not is_newest) then
  return outcome('drop')
elseif is_newest and not is_unfit then
  call('HSET', session.key, 'folder_run', run)
  return outcome('current')
end

local parcels = key('parcels', incarnation)
if new_parcel ~= '' then
  call('HSETNX', parcels, folder, new_parcel)
end
local parcel = call('HGET', parcels, folder)
if not parcel then
  return outcome('send')
elseif parcel == '' then
  return outcome('drop')
end
-- A session that has no worker gets it with its next assignment.
if session.run ~= '' and load_worker(session.run, now_ms()).can_give_way then
  deliver(session.run, envelope('parcel', session, '.', 0, 0, parcel))
end
return outcome('sent')
