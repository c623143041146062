#!lua flags=no-writes
-- A page of a user's sessions, or the one that `only` names.
-- include describe
-- include expired
local user, only, incarnation, after, limit = take(), take(), take(), take(), take_number()
local expired = only ~= '' and limit == 1 and not load_session(user .. ':' .. only) and refuse_if_expired(user .. ':' .. only)
if expired then
  return expired
end
local PAGE_BYTES = 4000000
local names = only ~= '' and {only > after and only or nil}
  or call('ZRANGEBYLEX', key('sessions', user), '(' .. after, '+', 'LIMIT', 0, limit + 1)
local sessions, bytes, more = {}, 0, ''
for i, name in ipairs(names) do
  if i > limit or bytes > PAGE_BYTES then
    more = ',"next":' .. quote(names[i - 1])
    break
  end
  local session = load_session(user .. ':' .. name, incarnation)
  if session then
    table.insert(sessions, describe_session(session))
    bytes = bytes + #sessions[#sessions]
  end
end
return '{"sessions":' .. json_list(sessions) .. more .. '}'
