#!lua
-- A batch of entries. Its writer numbers it, so that one sent again after a lost acknowledgement is written once.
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
local now = now_ms()
for journal, i in pairs(bounds_at) do
  local max_entries, kept_ms = ARGV[i], ARGV[i + 1]
  call('XTRIM', journal, 'MAXLEN', max_entries)
  call('XTRIM', journal, 'MINID', math.max(0, now - kept_ms))
  call('PEXPIRE', journal, kept_ms)
end
return '{}'
