-- Records. A shelf is one owner's records of one kind; its length in front keeps any two names apart.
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
  if not fields[1] then
    return nil
  end
  return '{"key":' .. quote(name) .. ',"version":' .. fields[1] .. (fields[2] and ',"expires_at":' .. fields[2] or '')
    .. ',"value":' .. (is_listing and fields[3] or call('HGET', stored, 'value')) .. '}'
end

local function remove_record(shelf, name)
  call('DEL', record_key(shelf, name))
  call('ZREM', key('shelf', shelf), name)
  call('ZREM', RECORD_EXPIRY, quote({shelf, name}))
end

-- Redis expires the records themselves; each write takes some of their names off the shelves.
local function sweep_records()
  for _, member in ipairs(call('ZRANGEBYSCORE', RECORD_EXPIRY, 0, now_ms(), 'LIMIT', 0, 100)) do
    remove_record(unpack(cjson.decode(member)))
  end
end

local function write_record(shelf, name, version, value, ttl_ms)
  remove_record(shelf, name)
  call('HSET', record_key(shelf, name), 'version', version, 'value', value)
  call('ZADD', key('shelf', shelf), 0, name)
  if ttl_ms > 0 then
    local expires_at = string.format('%d', now_ms() + ttl_ms)
    call('HSET', record_key(shelf, name), 'expires_at', expires_at)
    call('PEXPIREAT', record_key(shelf, name), expires_at)
    call('ZADD', RECORD_EXPIRY, expires_at, quote({shelf, name}))
  end
end
