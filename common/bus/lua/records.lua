-- Records. A shelf is one owner's records of one kind; its length in front keeps any two names apart.
-- include usage
local RECORD_EXPIRY = prefix .. 'record_expiry'

local function take_shelf()
  local kind, owner = take(), take()
  return kind .. ':' .. #owner .. ':' .. owner
end

local function record_key(shelf, name)
  return key('record', shelf .. ':' .. name)
end

local function describe_record(shelf, name, is_listing)
  local stored = record_key(shelf, name)
  local fields = call('HMGET', stored, 'version', 'expires_at', 'summary')
  if not fields[1] or (fields[2] and tonumber(fields[2]) <= now_ms()) then
    return nil
  end
  return '{"key":' .. quote(name) .. ',"version":' .. fields[1] .. (fields[2] and ',"expires_at":' .. fields[2] or '')
    .. ',"value":' .. (is_listing and fields[3] or call('HGET', stored, 'value')) .. '}'
end

local function remove_record(shelf, name)
  local payer = call('HGET', record_key(shelf, name), 'payer')
  if payer then
    set_held(payer, record_key(shelf, name), 0)
  end
  call('DEL', record_key(shelf, name))
  call('ZREM', key('shelf', shelf), name)
  call('ZREM', RECORD_EXPIRY, quote({shelf, name}))
end

-- Writes and heartbeats remove expired records. With a TTL, they would be what a volatile-* policy evicts.
local function sweep_records()
  for _, member in ipairs(call('ZRANGEBYSCORE', RECORD_EXPIRY, 0, now_ms(), 'LIMIT', 0, 100)) do
    remove_record(unpack(cjson.decode(member)))
  end
end

-- Its version, or 0 if there is none.
local function record_version(shelf, name)
  local fields = call('HMGET', record_key(shelf, name), 'version', 'expires_at')
  return (not fields[1] or (fields[2] and tonumber(fields[2]) <= now_ms())) and 0 or tonumber(fields[1])
end

-- Gives a refusal if `payer` has no room for it.
local function write_record(shelf, name, payer, version, value, summary, ttl_ms)
  local stored = record_key(shelf, name)
  local bytes = #value + #summary + 4 * #stored + 300 -- With its indexes.
  local refused = check_room(payer, bytes - held_by(payer, stored))
  if refused and #value > call('HSTRLEN', stored, 'value') then
    return refused
  end
  remove_record(shelf, name)
  call('HSET', stored, 'version', version, 'value', value, 'payer', payer)
  if summary ~= '' then
    call('HSET', stored, 'summary', summary)
  end
  set_held(payer, stored, bytes)
  call('ZADD', key('shelf', shelf), 0, name)
  if ttl_ms > 0 then
    local expires_at = string.format('%d', now_ms() + ttl_ms)
    call('HSET', stored, 'expires_at', expires_at)
    call('ZADD', RECORD_EXPIRY, expires_at, quote({shelf, name}))
  end
end
