-- Reading what is open in a session. A prompt can be many megabytes, and all of Redis waits while one is read,
-- so each is read only where its text is wanted.

-- The ids of the open executions, and of the open prompts.
local function open_ids(session)
  local executions, prompts = {}, {}
  for _, field in ipairs(call('HKEYS', key('open', session.incarnation))) do
    table.insert(field:sub(1, 1) == 'x' and executions or prompts, field:sub(2))
  end
  return executions, prompts
end

-- {id, seq}
local function read_execution(session, id)
  return {id = id, seq = tonumber(call('HGET', key('open', session.incarnation), 'x' .. id))}
end

-- {id, seq, execution, json}
local function read_prompt(session, id)
  local value = call('HGET', key('open', session.incarnation), 'p' .. id)
  local seq, execution, start = value:match('^(%d+) (%S*) ()')
  return {id = id, seq = tonumber(seq), execution = execution, json = value:sub(start)}
end

local function oldest_first(session, ids, read)
  local items = {}
  for i, id in ipairs(ids) do
    items[i] = read(session, id)
  end
  table.sort(items, function(left, right)
    return left.seq < right.seq
  end)
  return items
end

local function open_executions(session)
  return oldest_first(session, (open_ids(session)), read_execution)
end

local function open_prompts(session)
  return oldest_first(session, select(2, open_ids(session)), read_prompt)
end

local function describe_session(session)
  local record = read_hash(session.key)
  local executions, prompts = open_ids(session)
  local expiry = call('ZSCORE', EXPIRY, session.id)
  return string.format(
    '{"session":"%s","incarnation":"%s","state":"%s","seq":%d,"worker":%s,"created_at":%s,"active_at":%s,%s' ..
    '"running":%d,"waiting":%d,"options":', session.name, session.incarnation, session.state, session.seq,
    session.run == '' and 'null' or quote(record.worker), record.created_at, record.active_at,
    expiry and '"expires_at":' .. expiry .. ',' or '', #executions, #prompts)
    .. record.options .. ',"details":' .. json_or_null(record.details)
    .. ',"checkpoint":' .. json_or_null(record.checkpoint) .. '}'
end
