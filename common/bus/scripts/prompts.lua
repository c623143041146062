#!lua flags=no-writes
-- The open prompts in a user's sessions, or in the one that `only` names.
-- include describe
local user, only, incarnation, texts = take(), take(), take(), {}
local MAX_BYTES, bytes = 16000000, 0
for _, name in ipairs(only ~= '' and {only} or call('SMEMBERS', key('asking', user))) do
  local session = load_session(user .. ':' .. name, incarnation)
  if session and bytes < MAX_BYTES then
    local _, prompts = open_items(session)
    for _, prompt in ipairs(prompts) do
      table.insert(texts, prompt.json)
      bytes = bytes + #prompt.json
    end
  end
end
return '{"prompts":' .. json_list(texts) .. '}'
