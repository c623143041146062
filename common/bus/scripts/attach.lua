#!lua flags=no-writes
-- Where a session stands, for a new follower.
-- include describe
-- include expired
local id = take()
local session = load_session(id, take())
if not session then
  return refuse_if_expired(id) or '{"missing":true}'
end
local expiry = call('ZSCORE', EXPIRY, id)
local prompts = open_prompts(session)
for i, prompt in ipairs(prompts) do
  prompts[i] = prompt.json
end
return string.format('{"session":"%s","incarnation":"%s","state":"%s","seq":%d,"worker":%s,"prompts":', session.name,
  session.incarnation, session.state, session.seq,
  session.run == '' and 'null' or quote(call('HGET', session.key, 'worker'))) .. json_list(prompts)
  .. (expiry and ',"expires_at":' .. expiry or '') .. '}'
