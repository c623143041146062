-- Keeps the audit within its bounds, at the cost of whoever has most in it. `audit_sizes:USER` is a stream with the
-- id and size of each of a user's records, and AUDIT_USERS has the sums. They are made by reading the audit, so they
-- also cover what an earlier version writes.
local AUDIT, AUDIT_USERS, AUDIT_INDEX = key('journal', 'audit'), prefix .. 'audit_users', prefix .. 'audit_index'
local MEAN_RECORD_BYTES, MIN_AUDIT_BYTES = 2000, 1000000

local function count_audit(user, bytes)
  if tonumber(call('ZINCRBY', AUDIT_USERS, bytes, user)) <= 0 then
    call('ZREM', AUDIT_USERS, user)
    call('DEL', key('audit_sizes', user))
  end
  call('HINCRBY', AUDIT_INDEX, 'bytes', bytes)
end

-- Returns whether it reached the end.
local function index_audit(max_records)
  local entries = call('XRANGE', AUDIT, '(' .. (call('HGET', AUDIT_INDEX, 'last') or '0-0'), '+', 'COUNT', max_records)
  local sums = {}
  for _, entry in ipairs(entries) do
    local json = entry[2][2]
    local user = json:match('"user":"([^"]*)"') or ''
    call('XADD', key('audit_sizes', user), entry[1], 'b', #json)
    sums[user] = (sums[user] or 0) + #json
  end
  for user, bytes in pairs(sums) do
    count_audit(user, bytes)
  end
  if entries[1] then
    call('HSET', AUDIT_INDEX, 'last', entries[#entries][1])
  end
  return #entries < max_records
end

local function drop_audit_record(user, size)
  call('XDEL', AUDIT, size[1])
  call('XDEL', key('audit_sizes', user), size[1])
  count_audit(user, -size[2][2])
end

-- For heartbeats, so that old records also go when nothing is written.
local function expire_audit()
  local kept_ms = call('HGET', AUDIT_INDEX, 'kept_ms')
  if kept_ms then
    call('XTRIM', AUDIT, 'MINID', math.max(0, now_ms() - kept_ms))
  end
end

-- Each call does a bounded amount of work, and more than its `added` records can cause.
local function trim_audit(max_records, added)
  local steps = 2 * added + 500
  if not index_audit(steps) then
    return
  end
  -- Records that went by age leave their sizes behind.
  local first, anyone = call('XRANGE', AUDIT, '-', '+', 'COUNT', 1)[1], call('ZRANDMEMBER', AUDIT_USERS)
  for _, size in ipairs(first and anyone and call('XRANGE', key('audit_sizes', anyone), '-', '(' .. first[1], 'COUNT', steps) or {}) do
    drop_audit_record(anyone, size)
  end

  local max_bytes = math.max(MIN_AUDIT_BYTES, max_records * MEAN_RECORD_BYTES)
  for _ = 1, steps do
    if call('XLEN', AUDIT) <= max_records and (tonumber(call('HGET', AUDIT_INDEX, 'bytes')) or 0) <= max_bytes then
      return
    end
    local heaviest = call('ZRANGE', AUDIT_USERS, -1, -1)[1]
    local size = heaviest and call('XRANGE', key('audit_sizes', heaviest), '-', '+', 'COUNT', 1)[1]
    if size then
      drop_audit_record(heaviest, size)
    elseif heaviest then -- Redis has evicted the sizes.
      count_audit(heaviest, -call('ZSCORE', AUDIT_USERS, heaviest))
    else
      call('XTRIM', AUDIT, 'MAXLEN', max_records)
      return
    end
  end
end
