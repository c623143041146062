#!lua flags=allow-oom
-- A batch of entries. Its writer numbers it, so that one sent again after a lost acknowledgement is written once.
-- Journals are bounded, so they go on in a full Redis.
-- include usage
-- include audit
local writer, batch = key('journal_writer', take()), take()
if call('SET', writer, batch, 'EX', '3600', 'GET') == batch then
  return '{}'
end
local bounds_at = {}
for i = taken + 1, #ARGV, 4 do
  local journal = key('journal', ARGV[i])
  bounds_at[journal] = i + 1
  call('XADD', journal, '*', 'j', ARGV[i + 3])
end
local MAX_ENTRY_BYTES, now = 64000, now_ms()
for journal, i in pairs(bounds_at) do
  local max_entries, kept_ms = ARGV[i], ARGV[i + 1]
  call('XTRIM', journal, 'MINID', math.max(0, now - kept_ms))
  if journal == AUDIT then
    call('PERSIST', AUDIT) -- An earlier version gives it a TTL, and a volatile-* policy would then evict it.
    call('HSET', AUDIT_INDEX, 'kept_ms', kept_ms)
    trim_audit(tonumber(max_entries), (#ARGV - taken) / 4)
  else
    call('XTRIM', journal, 'MAXLEN', max_entries)
    call('PEXPIRE', journal, kept_ms)
    local length, max_bytes = call('XLEN', journal), quota_bytes() / 4
    while length > 1 and length * MAX_ENTRY_BYTES > max_bytes and call('MEMORY', 'USAGE', journal, 'SAMPLES', 0) > max_bytes do
      length = math.floor(length * 0.9)
      call('XTRIM', journal, 'MAXLEN', length)
    end
  end
end
return '{}'
