-- What each user keeps in Redis. `held:USER` ranks a user's records and sessions, named by their keys, by size, and
-- HELD has each user's sum. What an earlier version stored is not counted.
local HELD, SMALL_BYTES = prefix .. 'held', 4096

-- Gateways set it as they connect.
local function quota_bytes()
  return tonumber(call('GET', prefix .. 'quota_bytes')) or math.huge
end

local function held_by(user, item)
  return tonumber(call('ZSCORE', key('held', user), item)) or 0
end

local function add_held(user, item, bytes)
  local left = tonumber(call('ZINCRBY', key('held', user), bytes, item))
  if left <= 0 then
    call('ZREM', key('held', user), item)
  end
  if call('HINCRBY', HELD, user, bytes - math.min(0, left)) <= 0 then
    call('HDEL', HELD, user)
  end
end

local function set_held(user, item, bytes)
  local change = bytes - held_by(user, item)
  if change ~= 0 then
    add_held(user, item, change)
  end
end

-- A refusal if the user may not keep `bytes` more. Small things may pass the quota by a sixteenth, so that one who
-- has reached it can still sign in and run code.
local function check_room(user, bytes)
  if bytes <= 0 or user == 'operator' then
    return nil
  end
  local quota = quota_bytes()
  local function fits()
    return (tonumber(call('HGET', HELD, user)) or 0) + bytes <= (bytes <= SMALL_BYTES and quota * 17 / 16 or quota)
  end
  if fits() then
    return nil
  end

  -- An earlier version deletes things without counting.
  local held = key('held', user)
  for _, sample in ipairs({call('ZRANGE', held, -50, -1), call('ZRANDMEMBER', held, 50)}) do
    for _, item in ipairs(sample) do
      if call('EXISTS', item) == 0 then
        set_held(user, item, 0)
      end
    end
  end
  if fits() then
    return nil
  end

  local largest, names = call('ZREVRANGE', held, 0, 2, 'WITHSCORES'), {}
  for i = 1, #largest, 2 do
    local item = largest[i]:sub(#prefix + 1)
    local kind, length, rest = item:match('^record:([^:]*):(%d+):(.*)$')
    local name = kind and kind .. ' `' .. rest:sub(length + 2) or 'session `' .. item:match('[^:]*$')
    table.insert(names, string.format('%s` (%.3g MB)', name, largest[i + 1] / 1e6))
  end
  return refusal('rate_limited', string.format('That would pass the %g MB that you may keep in Redis.', quota / 1e6)
    .. (names[1] and ' Your largest: ' .. table.concat(names, ', ') .. '.' or ''),
    'Close sessions, delete notebooks, tokens or toolbox items, or ask the operator to raise quota.redis_mb.')
end
