#!lua flags=no-writes
-- The open prompts in a user's sessions, or in the one that `only` names.
-- include describe
local user, only, incarnation, texts = take(), take(), take(), {}
-- Small and large prompts each have room of their own, so that a tool's bulky calls cannot hide an approval.
local SMALL_BYTES, room, more = 100000, {small = 16000000, large = 16000000}, 0
for _, name in ipairs(only ~= '' and {only} or call('SMEMBERS', key('asking', user))) do
  local session = load_session(user .. ':' .. name, incarnation)
  for _, id in ipairs(session and select(2, open_ids(session)) or {}) do
    local bytes = call('HSTRLEN', key('open', session.incarnation), 'p' .. id)
    local size = bytes <= SMALL_BYTES and 'small' or 'large'
    if room[size] > 0 then
      room[size] = room[size] - bytes
      table.insert(texts, read_prompt(session, id).json)
    else
      more = more + 1
    end
  end
end
return '{"prompts":' .. json_list(texts) .. (more > 0 and ',"more":' .. more or '') .. '}'
