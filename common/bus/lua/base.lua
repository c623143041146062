-- This comes before every script. The other files here go where a script says "-- include NAME": Redis defines
-- each function anew on every call, so a script's common case should come first. docs/bus.md describes the keys.
local FORMAT = '1'
local prefix = ARGV[1]
local call = redis.call
local quote = cjson.encode

local function key(kind, name)
  return prefix .. kind .. ':' .. name
end

local WORKERS, USERS, EXPIRY = prefix .. 'workers', prefix .. 'users', prefix .. 'expiry'

-- A script's arguments are read in order.
local taken = 1
local function take()
  taken = taken + 1
  return ARGV[taken]
end
local function take_number()
  return tonumber(take())
end
local function more_arguments()
  return taken < #ARGV
end

local function now_ms()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- A hash as a table, or nil.
local function read_hash(name)
  local flat, fields = call('HGETALL', name), {}
  for i = 1, #flat, 2 do
    fields[flat[i]] = flat[i + 1]
  end
  return flat[1] and fields
end

-- JSON that others wrote is only ever joined as text: cjson would round its numbers and turn [] into {}.
local function json_list(texts)
  return '[' .. table.concat(texts, ',') .. ']'
end
local function json_or_null(text)
  return (text and text ~= '') and text or 'null'
end

local function refusal(code, message, hint, reason)
  return quote({error = {code = code, message = message, hint = hint, reason = reason}})
end

local function signal(topic, message)
  call('PUBLISH', key('signal', topic), message)
end

-- PUBLISH's own count would include anyone who watches by a pattern.
local function is_connected(name, kind)
  return call('PUBSUB', 'NUMSUB', key(kind or 'direct', name))[2] > 0
end

-- `id` is USER:NAME. `run` is '' while no worker owns the session. Nil if there is none, or if it is not
-- `only_incarnation`, which may be nil or '' for any.
local function load_session(id, only_incarnation)
  local fields = call('HMGET', key('session', id), 'incarnation', 'epoch', 'run', 'state', 'seq', 'uncounted')
  if not fields[1] or (only_incarnation and only_incarnation ~= '' and only_incarnation ~= fields[1]) then
    return nil
  end
  local user, name = id:match('^(.*):(.*)$')
  return {
    id = id, user = user, name = name, key = key('session', id), incarnation = fields[1],
    epoch = tonumber(fields[2]), run = fields[3], state = fields[4], seq = tonumber(fields[5]),
    uncounted = tonumber(fields[6]) or 0,
  }
end

-- What a worker reads: a line of words, then JSON, then any payload. A `gateway` of '.' wants no reply.
local function envelope(kind, session, gateway, number, deadline, json, payload)
  return table.concat({kind, session.id, session.incarnation, gateway, number, deadline, #json}, ' ')
    .. '\n' .. json .. (payload or '')
end

local function deliver(run, message)
  call('XADD', key('inbox', run), '*', 'm', message)
end
