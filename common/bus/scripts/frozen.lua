#!lua flags=allow-oom
-- A worker lists the sessions that it froze, and whether it still has their processes. Gives those that it can forget.
-- include append
-- include describe
-- include ownership
local run, unwanted = take(), {}
while more_arguments() do
  local id, incarnation, epoch, is_kept = take(), take(), take_number(), take() == '1'
  local session = load_session(id, incarnation)
  local is_paused = session and session.epoch == epoch + 1 and session.state == 'paused'
  -- Its release is still on the way here, or its assignment on the way there.
  local is_in_passage = session and session.run == run and session.epoch <= epoch + 2
  if is_paused and is_kept then
    -- The worker may have joined anew. Writing every time would only swell Redis's append-only file.
    if frozen_on(session) ~= run then
      mark_frozen(session, run)
    end
  elseif not is_in_passage then
    call('SREM', key('frozen', run), id)
    table.insert(unwanted, string.format('"%s":%d', incarnation, epoch))
    if is_paused then
      lose_frozen_processes(session)
    end
  end
end
return '{"epochs":{' .. table.concat(unwanted, ',') .. '}}'
