#!lua flags=no-writes
-- What a session remembers of an execution's or a prompt's id.
local session, id = load_session(take(), take()), take()
if not session then
  return '{"missing":true}'
end
local entry = call('HGET', key('ids', session.incarnation), id)
if not entry then
  return refusal('not_found', 'The session remembers no execution with that id.')
end
return '{"incarnation":"' .. session.incarnation .. '",' .. entry .. '}'
