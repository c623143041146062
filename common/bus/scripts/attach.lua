#!lua flags=no-writes
-- Where a session stands, for a new follower.
-- include describe
local session = load_session(take(), take())
if not session then
  return '{"missing":true}'
end
local _, prompts = open_items(session)
for i, prompt in ipairs(prompts) do
  prompts[i] = prompt.json
end
return string.format('{"session":"%s","incarnation":"%s","state":"%s","seq":%d,"worker":%s,"prompts":', session.name,
  session.incarnation, session.state, session.seq,
  session.run == '' and 'null' or quote(call('HGET', session.key, 'worker'))) .. json_list(prompts) .. '}'
