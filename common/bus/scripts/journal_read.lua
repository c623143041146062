#!lua flags=no-writes
local journal, kept_ms, after, limit, is_newest_first = key('journal', take()), take_number(), take(), take_number(), take() == '1'
local PAGE_BYTES, STEP = 4000000, math.min(50, limit + 1)
local time, count = after:match('^(%d+)-(%d+)$')
if after ~= '' and (not time or #time > 15 or #count > 15 or tonumber(time) == 0) then
  return refusal('bad_request', '`after` is not the `next` of an earlier page.')
end

-- Entries past their time stay until the next write, but are never shown.
local oldest = math.max(0, now_ms() - kept_ms)
if not is_newest_first and after ~= '' and tonumber(time) < oldest then
  after = ''
end

local records, bytes = {}, 0
repeat
  local entries = is_newest_first and call('XREVRANGE', journal, after == '' and '+' or '(' .. after, oldest, 'COUNT', STEP)
    or call('XRANGE', journal, after == '' and oldest or '(' .. after, '+', 'COUNT', STEP)
  for _, entry in ipairs(entries) do
    if #records == limit or bytes > PAGE_BYTES then
      return '{"records":' .. json_list(records) .. ',"next":"' .. after .. '"}'
    end
    after, bytes = entry[1], bytes + #entry[2][2]
    table.insert(records, '{"id":"' .. after .. '",' .. entry[2][2]:sub(2))
  end
until #entries < STEP
return '{"records":' .. json_list(records) .. '}'
