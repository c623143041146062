#!lua
-- Makes a session for the worker that asks, which is forking another.
-- include append
-- include describe
-- include ownership
local id, incarnation, run, options, max_live, max_kept = take(), take(), take(), take(), take_number(), take_number()
local user, name = id:match('^(.*):(.*)$')
if call('EXISTS', key('worker', run)) == 0 then
  return refusal('unavailable', 'The worker is not registered just now.')
elseif load_session(id) then
  return refusal('conflict', 'A session named ' .. name .. ' already exists.', 'Choose another name, or close that one.')
end
local refused = check_quota(user, true, max_live, max_kept) or check_room(user, SESSION_BYTES + #options)
if refused then
  return refused
end
local now = now_ms()
set_owner(new_session(id, incarnation, options, now), run, 1, 'starting')
return string.format('{"epoch":1,"created_at":%d}', now)
