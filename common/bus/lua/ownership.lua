-- Which worker owns a session. Every change of owner raises the epoch, which fences the one before.
-- It needs append and describe.
-- include idle_logs
-- include frozen
-- include expired
local CLOSED_MARK_S, SESSION_BYTES = 600, 1000
local DEAD_MARK_S, DISCARDS, MAX_DISCARDS, SEQ_LEAP = 30 * 86400, prefix .. 'discards', 100000, 1000000
-- The latest incarnations to end after a change of owner. A worker that was away may have a folder of one.
local ENDED, MAX_ENDED = prefix .. 'ended', 50000

-- For the events that no worker is there to write. `members` is JSON text.
local function own_event(session, kind, seq, members)
  return string.format('{"type":"%s","session":"%s","seq":%d,"time":%d,%s}', kind, session.name, seq, now_ms(), members)
end

local function append_own_event(session, kind, execution, prompt, state, members)
  local seq = session.seq + 1
  local json = own_event(session, kind, seq, members)
  append_event(session, seq, kind, execution, prompt, state, json, json)
end

local function append_status(session, state, reason, expires_at)
  append_own_event(session, 'status', '', '', state, '"state":"' .. state .. '","reason":' .. quote(reason)
    .. (expires_at and string.format(',"expires_at":%d', expires_at) or ''))
end

-- For when Redis has lost events and no worker can say how many. Clients may have had them, so the numbers that
-- they could have are never used again, and become a gap.
local function leap(session, seen)
  session.seq = seen + SEQ_LEAP
  call('HSET', session.key, 'seq', session.seq)
end

-- Call before anyone but the last owner numbers events. `seen` is what a gateway has reported with `recheck`.
local function leap_if_behind(session)
  local seen = tonumber(call('HGET', session.key, 'seen')) or 0
  if seen > session.seq then
    leap(session, seen)
  end
end

-- Keeps the user's place in USERS, which ranks those who have sessions by how many are live.
local function count_user(user)
  if call('EXISTS', key('sessions', user)) == 1 then
    call('ZADD', USERS, call('SCARD', key('live', user)), user)
  else
    call('ZREM', USERS, user)
  end
end

-- A refusal if the user may not have one more session.
local function check_quota(user, is_new, max_live, max_kept)
  if call('SCARD', key('live', user)) >= max_live then
    return refusal('rate_limited', 'You already have ' .. max_live .. ' running sessions, which is your quota.',
      'Close or pause one, or ask the operator to raise quota.live_sessions.')
  end
  if is_new and call('ZCARD', key('sessions', user)) >= max_kept then
    return refusal('rate_limited', 'You already have ' .. max_kept .. ' sessions, which is your quota.',
      'Close one, or ask the operator to raise quota.kept_sessions.')
  end
end

-- The options can be large, so they are decoded only if they may name one.
local function workspace_in(options)
  local workspace = options:find('"workspace"', 1, true) and cjson.decode(options).workspace
  return type(workspace) == 'string' and workspace or nil
end

local function new_session(id, incarnation, options, created_at)
  call('HSET', key('session', id), 'incarnation', incarnation, 'epoch', 0, 'run', '', 'state', 'new', 'seq', 0,
    'options', options, 'created_at', created_at, 'active_at', created_at, 'log_bytes', 0)
  local session = load_session(id)
  call('ZADD', key('sessions', session.user), 0, session.name)
  set_held(session.user, session.key, SESSION_BYTES + #options)
  local workspace = workspace_in(options)
  if workspace then
    call('HSET', session.key, 'workspace', workspace)
    call('HSET', key('workspace_sessions', session.user), session.name, workspace)
  end
  return session
end

local function set_owner(session, run, epoch, state)
  local paused_log = call('HGET', session.key, 'paused_log')
  if paused_log then
    unlist_log('paused', session.user, paused_log)
    call('HDEL', session.key, 'paused_log')
  end
  unmark_frozen(session, run)
  if session.run ~= '' then
    call('SREM', key('owned', session.run), session.id)
    call('ZREM', key('leaving', session.run), session.id)
  end
  session.run, session.epoch, session.state = run, epoch, state
  call('HSET', session.key, 'run', run, 'epoch', epoch, 'state', state, 'entry', '0-0')
  if run == '' then
    call('SREM', key('live', session.user), session.name)
    call('SREM', key('asking', session.user), session.name)
  else
    call('HSET', session.key, 'worker', call('HGET', key('worker', run), 'name'))
    call('SADD', key('owned', run), session.id)
    call('SADD', key('live', session.user), session.name)
    call('ZREM', EXPIRY, session.id)
  end
  count_user(session.user)
end

-- A request that the cluster makes by itself, and that wants no reply.
local function own_envelope(kind, session)
  local json = string.format('{"type":"%s","id":"%s","session":"%s","by":{"user":"%s","token_id":"kernelgate"},'
    .. '"caller":{"scopes":1,"lineage":[],"approval":false}}', kind, kind, session.name, session.user)
  return envelope(kind, session, '.', 0, 0, json)
end

-- Every remembered id as JSON, oldest first. Only the newest few MB of their ends are whole; of the others, a
-- worker gets the start, which says how each ended.
local function remembered_ids(session)
  local ids, order, texts = key('ids', session.incarnation), call('LRANGE', key('order', session.incarnation), 0, -1), {}
  local room, START_BYTES = 2000000, 1000
  for i = #order, 1, -1 do
    local entry = call('HGET', ids, order[i])
    if #entry <= room then
      room = room - #entry
    elseif #entry > START_BYTES then
      local start = entry:sub(1, START_BYTES)
      start = start:match('^.-"status":"[%a_]+","variables":"[%a_]+"') or start:match('^.-"outcome":"[%a_]+"')
      entry = start and start .. ',"abridged":true}' or entry:match('^.-,"end":') .. '{"abridged":true}'
    end
    texts[i] = '{' .. entry .. '}'
  end
  return json_list(texts)
end

-- Folders that the session has moved on from, on their way to it through the store. '' marks one that has arrived.
local function waiting_parcels(session)
  local waiting = {}
  for _, parcel in ipairs(call('HVALS', key('parcels', session.incarnation))) do
    waiting[#waiting + 1] = parcel ~= '' and parcel or nil
  end
  return waiting
end

-- It was live when its archive was made, and no worker has had it since the restore. So it counts as paused, but
-- like a lost one it may have done more than its checkpoint holds.
local function is_from_archive(session)
  return tonumber(call('HGET', session.key, 'archive_epoch')) == session.epoch
end

-- Gives the session to a worker, together with its first request.
local function assign(session, run, message)
  local from_archive = is_from_archive(session)
  local from = from_archive and 'lost' or session.state
  leap_if_behind(session)
  set_owner(session, run, session.epoch + 1, 'starting')
  -- A question that an agent asked stays open across a move.
  local open = read_hash(key('open', session.incarnation))
  if open then
    call('SADD', key('asking', session.user), session.name)
  end
  local record = read_hash(session.key)
  local json = string.format('{"from":"%s","epoch":%d,"seq":%d,"created_at":%s,"log_bytes":%s,"options":', from,
    session.epoch, session.seq, record.created_at, record.log_bytes) .. record.options
    .. ',"details":' .. json_or_null(record.details) .. ',"checkpoint":' .. json_or_null(record.checkpoint)
    .. ',"parcels":' .. json_list(waiting_parcels(session))
    .. ',"open":' .. quote(open or {}) .. ',"remembered":' .. remembered_ids(session)
    .. ',"expired_at":' .. (from == 'new' and take_expiry_mark(session.id) or 0)
    .. (from_archive and ',"from_archive":true}' or '}')
  local entry = call('XADD', key('inbox', run), '*', 'a', envelope('assign', session, '.', 0, 0, json), 'm', message)
  call('HSET', session.key, 'entry', entry)
end

-- A snapshot has a time of its own, which its worker has recorded.
local function expiry_time(session, ttl_ms)
  local details = call('HGET', session.key, 'details') or ''
  local own_s = details:find('"is_snapshot":true', 1, true) and cjson.decode(details).paused_ttl_s
  return now_ms() + (own_s and math.floor(own_s * 1000) or ttl_ms)
end

local function set_aside(session, state, ttl_ms)
  set_owner(session, '', session.epoch + 1, state)
  call('ZADD', EXPIRY, expiry_time(session, ttl_ms), session.id)
  call('HSET', session.key, 'paused_log', list_log('paused', session))
end

local function discard_entry(session, checkpoint)
  return '{"incarnation":"' .. session.incarnation .. '","checkpoint":' .. checkpoint .. '}'
end

-- Whichever worker beats next deletes the checkpoint.
local function discard(session, checkpoint)
  call('RPUSH', DISCARDS, discard_entry(session, checkpoint))
  call('LTRIM', DISCARDS, -MAX_DISCARDS, -1)
end

local function give_up_folders(session)
  call('ZADD', ENDED, now_ms(), session.incarnation)
  call('ZREMRANGEBYRANK', ENDED, 0, -MAX_ENDED - 1)
  for _, parcel in ipairs(waiting_parcels(session)) do
    discard(session, parcel)
  end
  call('UNLINK', key('parcels', session.incarnation))
end

-- Frees the name. The log stays a little while for followers that are behind.
local function forget(session)
  if session.epoch > 1 then
    give_up_folders(session)
  end
  call('EXPIRE', key('log', session.incarnation), CLOSED_LOG_S)
  call('EXPIRE', key('parts', session.incarnation), CLOSED_LOG_S)
  list_log('closed', session)
  set_held(session.user, session.key, 0)
  set_owner(session, '', session.epoch + 1, 'closed')
  call('ZREM', key('sessions', session.user), session.name)
  call('HDEL', key('workspace_sessions', session.user), session.name)
  count_user(session.user)
  call('ZREM', EXPIRY, session.id)
  call('UNLINK', session.key, key('open', session.incarnation), key('ids', session.incarnation), key('order', session.incarnation))
  call('SET', key('closed', session.incarnation), session.seq, 'EX', CLOSED_MARK_S)
  call('PUBLISH', key('events', session.incarnation), notice(session, 'end'))
end

local function cancel_prompts(session)
  local prompts = open_prompts(session)
  for _, prompt in ipairs(prompts) do
    local execution = prompt.execution == '' and '' or '"execution":"' .. prompt.execution .. '",'
    append_own_event(session, 'answered', prompt.execution, prompt.id, '',
      '"prompt":"' .. prompt.id .. '",' .. execution .. '"outcome":"cancelled"')
  end
end

-- The last save that was begun is of no use, unless it became the session's checkpoint.
local function discard_unfinished_save(session)
  local begun, checkpoint = unpack(call('HMGET', session.key, 'last_save', 'checkpoint'))
  if json_or_null(begun) ~= 'null' and not json_or_null(checkpoint):find(cjson.decode(begun).id, 1, true) then
    discard(session, begun)
  end
end

-- Closes a session that has no worker.
local function close_unowned(session, reason)
  local checkpoint = call('HGET', session.key, 'checkpoint')
  if json_or_null(checkpoint) ~= 'null' then
    discard(session, checkpoint)
  end
  if session.state ~= 'closed' then
    leap_if_behind(session)
    cancel_prompts(session)
    append_status(session, 'closed', reason)
    publish_events(session)
  end
  forget(session)
end

-- A child has no checkpoint, so nothing is left of it without its processes.
local function lose_frozen_processes(session)
  unmark_frozen(session, '')
  if call('HEXISTS', session.key, 'is_child') == 1 then
    close_unowned(session, 'Its parent session has ended or paused.')
  end
end

local function lost_members(execution, variables, reason, hint)
  return '"execution":"' .. execution .. '","status":"lost","variables":"' .. variables .. '",'
    .. '"usage":{"wall_ms":0,"cpu_ms":0,"memory_mb":0},"files":[],"error":'
    .. quote({code = 'unavailable', message = reason, retryable = true, hint = hint})
end

-- Ends whatever is open in a session that its worker no longer has. Adds the executions to `lost`.
local function abandon_work(session, reason, hint, lost)
  discard_unfinished_save(session)
  leap_if_behind(session)
  cancel_prompts(session)
  for _, execution in ipairs(open_executions(session)) do
    append_own_event(session, 'done', execution.id, '', '', lost_members(execution.id, 'lost', reason, hint))
    table.insert(lost, quote({user = session.user, session = session.name, execution = execution.id}))
  end
end

local function lose(session, reason, ttl_ms, lost)
  abandon_work(session, reason, 'The code may have run in part. Restart the session, or resume it from its last checkpoint.', lost)
  if session.state ~= 'paused' and session.state ~= 'closed' then
    append_status(session, 'lost', reason, expiry_time(session, ttl_ms))
  end
  publish_events(session)
  if session.state == 'closed' then
    close_unowned(session)
  else
    set_aside(session, session.state, ttl_ms)
  end
end

-- Ends a worker's run for good. Gives the executions that it had, each as JSON.
local function bury(run, cause, ttl_ms)
  local reason, lost = 'The worker ' .. call('HGET', key('worker', run), 'name') .. ' ' .. cause .. '.', {}
  for _, id in ipairs(call('SMEMBERS', key('owned', run))) do
    local session = load_session(id)
    if session and session.run == run then
      lose(session, reason, ttl_ms, lost)
    end
  end
  for _, id in ipairs(call('SMEMBERS', key('frozen', run))) do
    local session = load_session(id)
    if session and frozen_on(session) == run then
      lose_frozen_processes(session)
    end
  end
  -- It may not have finished deleting these, and deleting twice does no harm.
  for _, entry in ipairs(call('LRANGE', key('discarding', run), 0, -1)) do
    call('RPUSH', DISCARDS, entry)
  end
  call('SREM', WORKERS, run)
  call('UNLINK', key('worker', run), key('owned', run), key('inbox', run), key('frozen', run), key('discarding', run))
  call('SET', key('dead', run), cause, 'EX', DEAD_MARK_S)
  signal('workers', quote({gone = run, died = cause ~= 'was stopped'}))
  return lost
end
