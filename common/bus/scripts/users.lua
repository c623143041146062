#!lua flags=no-writes
-- The users who have sessions, those with the most live ones first.
local users = {}
for i, user in ipairs(call('ZREVRANGE', USERS, 0, take_number() - 1)) do
  users[i] = string.format('{"user":%s,"live_sessions":%d,"kept_sessions":%d}', quote(user),
    call('SCARD', key('live', user)), call('ZCARD', key('sessions', user)))
end
return '{"users":' .. json_list(users) .. ',"total":' .. call('ZCARD', USERS) .. '}'
