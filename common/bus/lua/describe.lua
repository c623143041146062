-- Reading what is open in a session.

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
