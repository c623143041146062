#!lua
-- Sends a request to its session's worker, placing the session first if it has none.
-- What to do with the request is in the arguments (`struct bus_route`). `kind` says only if older workers know it.
local id, only_incarnation = take(), take()
local kind, gateway, number, deadline, json = take(), take(), take(), take(), take()
local is_direct, payload, max_inbox, takes_room = take() == '1', take(), take_number(), take() == '1'

-- include routed
-- include usage
-- A refusal if the user has no room for what the request makes the session keep, or for the request itself. Large
-- ones count while they wait in the inbox, until the worker's next heartbeat.
local function check_request(session)
  if #json <= SMALL_BYTES then
    return takes_room and check_room(session.user, #json)
  end
  local unread = key('unread', session.run)
  local refused = check_room(session.user, #json + (call('HGET', unread, session.user) or 0))
  if not refused then
    call('HINCRBY', unread, session.user, #json)
    call('EXPIRE', unread, 30, 'NX') -- The heartbeats of an earlier version do not clear it.
  end
  return refused
end

-- include upgrading
if kind == 'fork' and (json:find('"live":true', 1, true) or json:find('"count":', 1, true) or json:find('"mark":', 1, true)) then
  local refused = check_workers_are_upgraded("A fork's `live`, `count` and `mark` are")
  if refused then
    return refused
  end
end

if kind == 'subagent' then
  local refused = check_workers_are_upgraded('Sub-agents are')
  if refused then
    return refused
  end
end

-- The usual case: the session has a worker. That checks the deadline itself, which saves asking for the time here.
local session = load_session(id, only_incarnation)
if session and session.run ~= '' then
  local message = envelope(kind, session, gateway, number, deadline, json, payload)
  if is_direct then
    return send_direct(session.run, message)
  end
  if call('XLEN', key('inbox', session.run)) >= max_inbox then
    return refusal('rate_limited', "The session's worker has too many requests waiting.")
  end
  local refused = check_request(session)
  if refused then
    return refused
  end
  deliver(session.run, message)
  return sent(session.run)
end

if now_ms() > tonumber(deadline) then
  return refusal('unavailable', 'Redis took too long to take the request.')
end

-- include append
-- include describe
-- include ownership
local max_live, max_kept, is_recovering, if_paused, if_lost = take_number(), take_number(), take() == '1', take(), take()
local incarnation, options, parent_id = take(), take(), take() -- All '' unless it may make the session.

-- Just after an outage, workers may not have registered their sessions again yet.
if is_recovering and not session then
  return AGAIN
end
if not session and only_incarnation ~= '' then
  return refusal('not_found', 'The session that this token was made for has been closed.', 'Ask for a new token or link.')
end
if not session and incarnation == '' then
  return refuse_if_expired(id) or '{"route":"missing"}'
end
local action = session and (session.state == 'lost' and if_lost or if_paused)
if action == 'close' then
  close_unowned(session, 'It was closed.')
  return '{"route":"closed"}'
end
local is_child = session and call('HEXISTS', session.key, 'is_child') == 1
if action == 'end_processes' and frozen_on(session) and not is_child then
  -- With a new epoch, the worker cannot wake them even if it is asked before it has heard.
  unmark_frozen(session, '')
  call('HINCRBY', session.key, 'epoch', 1)
end
if action == 'describe' or action == 'end_processes'
  or (action == 'wake_for_prompt' and call('EXISTS', key('open', session.incarnation)) == 0) then
  return '{"route":"unowned","session":' .. describe_session(session) .. '}'
end

local user = id:match('^(.*):')
local refused = check_quota(user, not session, max_live, max_kept)
  or (not session and check_room(user, SESSION_BYTES + #options))
if refused then
  return refused
end

local parent = not session and parent_id ~= '' and load_session(parent_id)
if parent == nil then
  return refusal('not_found', 'The parent session does not exist.')
elseif parent and parent.state == 'lost' then
  return refusal('conflict', 'The parent session was lost.', 'Restart or resume it first.')
end

-- A frozen child wakes its parent too, and lasts only while they are on one worker.
if is_child and frozen_on(session) then
  parent = load_session(user .. ':' .. cjson.decode(call('HGET', session.key, 'options')).parent)
  if not parent or (parent.run ~= '' and parent.run or frozen_on(parent)) ~= frozen_on(session) then
    lose_frozen_processes(session)
    return '{"route":"missing"}'
  end
end

-- include placement
-- include give_way
-- include environments
local workers, needs
local workspace = not session and workspace_in(options)
refused = not session and options:find('"history"', 1, true) and (tonumber(decode_object(options).history) or 0) > 0
  and check_workers_are_upgraded('`history` is')
if refused then
  return refused
end
if parent and parent.run ~= '' then
  workers = {load_worker(parent.run, now_ms())}
else
  if session or parent then
    needs, refused = needs_of_session(session or parent)
  else
    needs = needs_of_options(options)
    refused = needs.environment[1] ~= 'default' and check_workers_are_upgraded('Environments are')
      or workspace and need_workspace(needs, user .. ':' .. workspace, true)
  end
  if refused then
    return is_recovering and AGAIN or refused
  end
  workers = fitting_workers(needs)
  -- A worker checks the other needs for itself, and says best what is missing.
  if not workers[1] then
    workers = fitting_workers({sandbox = needs.sandbox, workspace_dir = needs.workspace_dir,
      environment = needs.environment, checkpoint_format = needs.checkpoint_format})
  end
end
local run = roomiest(workers, session and frozen_on(session) or parent and frozen_on(parent))
  or (workers[1] and make_room(user, workers))
if not run and is_recovering then
  return AGAIN
elseif not run and workers[1] then
  return refusal('no_capacity', 'Every worker that can run this session is full.',
    'Close or pause a session, add a worker or raise worker.max_sessions.')
elseif not run and fitting_workers({})[1] and not fitting_workers({environment = needs.environment})[1] then
  return refuse_environment(needs.environment[1], not (session or parent))
elseif not run and fitting_workers({})[1] and not fitting_workers({checkpoint_format = needs.checkpoint_format})[1] then
  return refusal('no_capacity', 'This session was saved by a newer kernelgate than any worker runs.',
    'The operator can start an upgraded worker.')
elseif not run and needs.sandbox and needs.sandbox[1] and fitting_workers({})[1] then
  return refusal('no_capacity', 'This session has run in the ' .. needs.sandbox[1] .. ' sandbox, and every worker has a weaker one.',
    'The operator can start a worker with that sandbox, or set worker.takes_any_tier.')
elseif not run then
  return refusal('no_capacity', 'No worker is taking sessions.', 'Start one with: kernelgate worker --redis URL')
end

if workspace and not needs.workspace_dir then
  reserve_workspace(user .. ':' .. workspace, workspace_dir_of(run))
end
session = session or new_session(id, incarnation, options, now_ms())
if parent then
  if parent.run == '' then
    assign(parent, run, own_envelope('resume', parent))
  end
  call('HSET', parent.key, 'parent_epoch', parent.epoch)
  call('HSET', session.key, 'is_child', 1)
end
if is_direct then
  assign(session, run, own_envelope('resume', session))
  return AGAIN
end
assign(session, run, envelope(kind, session, gateway, number, deadline, json))
return sent(run)
