#!lua
-- Sends a request to its session's worker, placing the session first if it has none.
local id, kind, gateway, number, deadline, json = take(), take(), take(), take(), take(), take()
local is_direct, payload = take() == '1', take()
local MAX_INBOX = 100000

local function sent(run)
  return '{"route":"sent","run":"' .. run .. '"}'
end
local AGAIN = '{"route":"again"}'

-- On this path it is the worker that drops a late request.
local session = load_session(id)
if session and session.run ~= '' then
  local message = envelope(kind, session, gateway, number, deadline, json, payload)
  if is_direct then
    return call('PUBLISH', key('direct', session.run), message) > 0 and sent(session.run) or AGAIN
  end
  if call('XLEN', key('inbox', session.run)) >= MAX_INBOX then
    return refusal('rate_limited', "The session's worker has too many requests waiting.")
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
local max_live, max_kept, is_recovering = take_number(), take_number(), take() == '1'
local incarnation, options, parent_id = take(), take(), take()

-- Just after an outage, workers may not have registered their sessions again yet.
if is_recovering and not session then
  return AGAIN
end
if not session and kind ~= 'create' then
  return '{"route":"missing"}'
end
if session and kind == 'close' then
  close_unowned(session, 'It was closed.')
  return '{"route":"closed"}'
end
local has_prompt = session and kind == 'answer' and call('EXISTS', key('open', session.incarnation)) == 1
if session and not has_prompt and (NEEDS_NO_KERNEL[kind] or (session.state == 'lost' and kind ~= 'restart' and kind ~= 'resume')) then
  return '{"route":"unowned","session":' .. describe_session(session) .. '}'
end

local refused = check_quota(id:match('^(.*):'), not session, max_live, max_kept)
if refused then
  return refused
end

local run, any_worker
if parent_id ~= '' and not session then
  local parent = load_session(parent_id)
  if not parent then
    return refusal('not_found', 'The parent session does not exist.')
  elseif parent.state == 'lost' then
    return refusal('conflict', 'The parent session was lost.', 'Restart or resume it first.')
  elseif parent.run == '' then
    run, any_worker = choose_worker()
    if run then
      assign(parent, run, resume_envelope(parent))
    end
  elseif call('SCARD', key('owned', parent.run)) < tonumber(call('HGET', key('worker', parent.run), 'max_sessions')) then
    run = parent.run
  else
    any_worker = true
  end
else
  run, any_worker = choose_worker()
end
if not run and is_recovering then
  return AGAIN
elseif not run and any_worker then
  return refusal('no_capacity', 'Every worker is full.', 'Close a session, add a worker or raise worker.max_sessions.')
elseif not run then
  return refusal('no_capacity', 'No worker is taking sessions.', 'Start one with: kernelgate worker --redis URL')
end

session = session or new_session(id, incarnation, options, now_ms())
if is_direct then
  assign(session, run, resume_envelope(session))
  return AGAIN
end
assign(session, run, envelope(kind, session, gateway, number, deadline, json))
return sent(run)
