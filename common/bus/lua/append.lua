-- Adding to a session's log, and keeping track of what is open in it.
-- include usage
local REMEMBERED_IDS = 10000
local PUBLISHED_EVENT_BYTES, PUBLISHED_BATCH_BYTES = 16384, 65536

-- Lua and Redis would format a number as a float, which is several times slower.
local function digits(number)
  return string.format('%d', number)
end

-- These two write a field of one of the session's hashes, and note the change in size for publish_events.
local function set_field(session, hash, field, value, old_bytes)
  session.grown = (session.grown or 0) + #value - (old_bytes or call('HSTRLEN', hash, field))
  return call('HSET', hash, field, value)
end
local function delete_field(session, hash, field)
  session.grown = (session.grown or 0) - call('HSTRLEN', hash, field)
  call('HDEL', hash, field)
end

-- Writes the record's fields unless they are newer already. A call from a connection that was given up can
-- still arrive, after its successors; it would bring back a checkpoint that has been deleted since.
local function set_record(session, version, ...)
  local epoch, newest = (call('HGET', session.key, 'record_version') or ''):match('(%d+) (%d+)')
  if tonumber(epoch) == session.epoch and tonumber(newest) > version then
    return
  end
  call('HSET', session.key, 'record_version', string.format('%d %d', session.epoch, version))
  local fields = {...}
  for i = 1, #fields, 2 do
    set_field(session, session.key, fields[i], fields[i + 1])
  end
end

local function remember(session, id, kind, digest)
  local ids, order = key('ids', session.incarnation), key('order', session.incarnation)
  local entry = string.format('"id":%s,"type":"%s","seq":%d,"digest":%s', quote(id), kind, session.seq, quote(digest))
  if call('HSETNX', ids, id, entry) == 0 then
    set_field(session, ids, id, entry)
    return
  end
  session.grown = (session.grown or 0) + #entry
  if call('RPUSH', order, id) > REMEMBERED_IDS then
    delete_field(session, ids, call('LPOP', order))
  end
end

local function remember_end(session, id, json)
  local ids = key('ids', session.incarnation)
  local entry = json ~= '' and call('HGET', ids, id)
  if entry then
    set_field(session, ids, id, entry .. ',"end":' .. json, #entry)
  end
end

-- Adds an event to the log and keeps track of what is open. Absent words are ''. Follow with publish_events.
-- `memo` is what to remember with its id: a request's digest, or an end as the worker has abridged it.
-- For an event that was stored in parts, `json` is "FIRST LAST", their numbers.
local function append_event(session, seq, kind, execution, prompt, state, memo, json)
  call('XADD', key('log', session.incarnation), string.format('%d-0', seq), 't', kind, 'x', execution, 'j', json)
  session.seq = seq
  local open = key('open', session.incarnation)
  if kind == 'queued' then
    call('HSET', open, 'x' .. execution, digits(seq))
    remember(session, execution, kind, memo)
  elseif kind == 'done' then
    call('HDEL', open, 'x' .. execution)
    remember_end(session, execution, memo)
  elseif kind == 'job_started' then
    remember(session, execution, kind, memo)
  elseif kind == 'job_done' then
    remember_end(session, execution, memo)
  elseif kind == 'ask_user' then
    set_field(session, open, 'p' .. prompt, seq .. ' ' .. execution .. ' ' .. json)
    call('SADD', key('asking', session.user), session.name)
    if memo ~= '' then
      remember(session, prompt, kind, memo)
    end
  elseif kind == 'answered' then
    delete_field(session, open, 'p' .. prompt)
    remember_end(session, prompt, memo)
  elseif kind == 'status' then
    session.state = state
  end

  session.news, session.news_bytes = session.news or {}, (session.news_bytes or 0) + #json
  if json:sub(1, 1) ~= '{' or #json > PUBLISHED_EVENT_BYTES or session.news_bytes > PUBLISHED_BATCH_BYTES then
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

-- Further arguments are more fields for the session's record.
local function publish_events(session, time, ...)
  -- Small changes gather in the record, which is written anyway, so that few cells pay for counting them.
  session.uncounted, session.grown = session.uncounted + (session.grown or 0), nil
  if session.uncounted ~= 0 and (not session.news or math.abs(session.uncounted) > SMALL_BYTES) then
    add_held(session.user, session.key, session.uncounted)
    session.uncounted = 0
    call('HSET', session.key, 'uncounted', '0')
  end
  if session.news then
    call('HSET', session.key, 'seq', digits(session.seq), 'state', session.state, 'uncounted', digits(session.uncounted),
      'active_at', time or now_ms(), ...)
    local text = table.concat(session.news) .. (session.news_cut and notice(session, 'more') or '')
    call('PUBLISH', key('events', session.incarnation), text)
    session.news, session.news_bytes, session.news_cut = nil, nil, nil
  end
end

local function trim_log(incarnation, first_seq)
  call('XTRIM', key('log', incarnation), 'MINID', first_seq)
  call('XTRIM', key('parts', incarnation), 'MINID', first_seq)
end
