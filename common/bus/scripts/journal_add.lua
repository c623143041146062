#!lua
-- A batch of entries. Its writer numbers it, so that one sent again after a lost acknowledgement is written once.
local writer, batch = key('journal_writer', take()), take()
if call('SET', writer, batch, 'EX', 3600, 'GET') == batch then
  return '{}'
end
local now, kept_ms = now_ms(), {}
while more_arguments() do
  local journal, max_entries = key('journal', take()), take()
  kept_ms[journal] = take_number()
  call('XADD', journal, 'MAXLEN', max_entries, '*', 'j', take())
end
for journal, ms in pairs(kept_ms) do
  call('XTRIM', journal, 'MINID', math.max(0, now - ms))
  call('PEXPIRE', journal, ms)
end
return '{}'
