#!lua flags=no-writes
-- A page of a log: {'open' or 'closed' or 'missing', the last seq, then seq, type, execution and JSON of each event}.
-- An event that was stored in parts has their numbers in place of its JSON, and ends the page.
local id, incarnation, after = take(), take(), take_number()
local PAGE_BYTES, PAGE_EVENTS, MAX_STEP = 262144, 1000, 8

local session, page = load_session(id), nil
if session and session.incarnation == incarnation then
  page = {'open', session.seq}
else
  local last = call('GET', key('closed', incarnation))
  if not last then
    return {'missing', 0}
  end
  page = {'closed', tonumber(last)}
end

-- Each byte that enters Lua costs time, so ask for no more events than are likely to fit.
local bytes, step = 0, 1
while after < page[2] and bytes < PAGE_BYTES and #page < PAGE_EVENTS * 4 do
  local entries = call('XRANGE', key('log', incarnation), after + 1, '+', 'COUNT', step)
  if not entries[1] then
    break
  end
  for _, entry in ipairs(entries) do
    if bytes < PAGE_BYTES then
      local fields, last = entry[2], #page
      after, bytes = tonumber(entry[1]:match('%d+')), bytes + #fields[6]
      page[last + 1], page[last + 2], page[last + 3], page[last + 4] = after, fields[2], fields[4], fields[6]
      step = math.max(1, math.min(MAX_STEP, math.floor((PAGE_BYTES - bytes) / #fields[6])))
      if fields[6]:sub(1, 1) ~= '{' then
        return page
      end
    end
  end
end
return page
