-- A session's log, and what is open in it.
local REMEMBERED_IDS, REMEMBERED_EVENT_BYTES = 10000, 4096
local PUBLISHED_EVENT_BYTES, PUBLISHED_BATCH_BYTES = 65536, 262144

local function remember(session, id, kind, digest)
  local ids, order = key('ids', session.incarnation), key('order', session.incarnation)
  local entry = string.format('"id":%s,"type":"%s","seq":%d,"digest":%s', quote(id), kind, session.seq, quote(digest))
  if call('HSET', ids, id, entry) == 1 and call('RPUSH', order, id) > REMEMBERED_IDS then
    call('HDEL', ids, call('LPOP', order))
  end
end

local function remember_end(session, id, json)
  local ids = key('ids', session.incarnation)
  local entry = call('HGET', ids, id)
  if not entry then
    return
  end
  if #json > REMEMBERED_EVENT_BYTES then
    local event = cjson.decode(json)
    event.files, event.undone, event.value = nil, nil, nil
    json = quote(event)
  end
  call('HSET', ids, id, entry .. ',"end":' .. json)
end

-- Adds an event to the log and keeps track of what is open. Absent words are ''. Follow with publish_events.
local function append_event(session, seq, kind, execution, prompt, state, digest, json)
  call('XADD', key('log', session.incarnation), seq .. '-0', 't', kind, 'x', execution, 'j', json)
  session.seq = seq
  local open = key('open', session.incarnation)
  if kind == 'queued' then
    call('HSET', open, 'x' .. execution, seq)
    remember(session, execution, kind, digest)
  elseif kind == 'done' then
    call('HDEL', open, 'x' .. execution)
    remember_end(session, execution, json)
  elseif kind == 'ask_user' then
    call('HSET', open, 'p' .. prompt, seq .. ' ' .. execution .. ' ' .. json)
    call('SADD', key('asking', session.user), session.name)
    if digest ~= '' then
      remember(session, prompt, kind, digest)
    end
  elseif kind == 'answered' then
    call('HDEL', open, 'p' .. prompt)
    remember_end(session, prompt, json)
  elseif kind == 'status' then
    session.state = state
  end

  session.news, session.news_bytes = session.news or {}, (session.news_bytes or 0) + #json
  if #json > PUBLISHED_EVENT_BYTES or session.news_bytes > PUBLISHED_BATCH_BYTES then
    session.news_cut = true
  elseif not session.news_cut then
    table.insert(session.news, string.format('%d %s %s %d\n', seq, kind, execution == '' and '.' or execution, #json))
    table.insert(session.news, json)
  end
end

-- Sends followers to the log: there is more up to the session's seq ('more'), or it has ended ('end').
local function notice(session, kind)
  return string.format('%d .%s . 0\n', session.seq, kind)
end

local function publish_events(session)
  if session.news then
    call('HSET', session.key, 'seq', session.seq, 'state', session.state, 'active_at', now_ms())
    local text = table.concat(session.news) .. (session.news_cut and notice(session, 'more') or '')
    call('PUBLISH', key('events', session.incarnation), text)
    session.news, session.news_bytes, session.news_cut = nil, nil, nil
  end
end

-- For the events that no worker is there to write. `members` is JSON text.
local function append_own_event(session, kind, execution, prompt, state, members)
  local seq = session.seq + 1
  local json = string.format('{"type":"%s","session":"%s","seq":%d,"time":%d,%s}', kind, session.name, seq, now_ms(), members)
  append_event(session, seq, kind, execution, prompt, state, '', json)
end

local function append_status(session, state, reason)
  append_own_event(session, 'status', '', '', state, '"state":"' .. state .. '","reason":' .. quote(reason))
end

-- The open executions {id, seq} and prompts {id, seq, execution, json}, oldest first.
local function open_items(session)
  local executions, prompts = {}, {}
  for field, value in pairs(read_hash(key('open', session.incarnation)) or {}) do
    if field:sub(1, 1) == 'x' then
      table.insert(executions, {id = field:sub(2), seq = tonumber(value)})
    else
      local seq, execution, json = value:match('^(%d+) (%S*) (.*)$')
      table.insert(prompts, {id = field:sub(2), seq = tonumber(seq), execution = execution, json = json})
    end
  end
  local function older(left, right)
    return left.seq < right.seq
  end
  table.sort(executions, older)
  table.sort(prompts, older)
  return executions, prompts
end

local function describe_session(session)
  local record = read_hash(session.key)
  local executions, prompts = open_items(session)
  local expiry = call('ZSCORE', EXPIRY, session.id)
  return string.format(
    '{"session":"%s","incarnation":"%s","state":"%s","seq":%d,"worker":%s,"created_at":%s,"active_at":%s,%s' ..
    '"running":%d,"waiting":%d,"options":', session.name, session.incarnation, session.state, session.seq,
    session.run == '' and 'null' or quote(record.worker), record.created_at, record.active_at,
    expiry and '"expires_at":' .. expiry .. ',' or '', #executions, #prompts)
    .. record.options .. ',"details":' .. json_or_null(record.details)
    .. ',"checkpoint":' .. json_or_null(record.checkpoint) .. '}'
end
