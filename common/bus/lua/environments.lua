-- Why a session cannot be placed in a named environment. Each function gives a script's reply, or nothing.

-- For when workers are taking sessions, but none of them has it.
local function refuse_environment(name, is_new_session)
  local on_offer, names, holder = {}, {}, nil
  for _, run in ipairs(call('SMEMBERS', WORKERS)) do
    local fields = call('HMGET', key('worker', run), 'name', 'info')
    for offered in pairs(cjson.decode(fields[2]).environments or {default = true}) do
      holder = offered == name and fields[1] or holder
      if not on_offer[offered] then
        on_offer[offered] = true
        table.insert(names, offered)
      end
    end
  end
  if holder then
    return refusal('no_capacity', 'The environment `' .. name .. '` is on the worker ' .. holder
      .. ', which is not taking sessions.', 'Try again when that worker is back.')
  elseif not is_new_session then
    return refusal('no_capacity', 'This session needs the environment `' .. name .. '`, which no worker has.',
      'The operator can start a worker with [environments.' .. name .. '].')
  end
  table.sort(names)
  return refusal('bad_request', 'No worker has the environment `' .. name .. '`. There are: '
    .. table.concat(names, ', ') .. '.', 'Leave `environment` out, or name one of those.')
end
