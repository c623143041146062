#!lua flags=allow-oom
-- Queues a ticket, unless it is there already, and wakes a worker for it. Gateways bound them, so a full Redis takes them.
-- include programs
local environment, user, ticket, arrival = take(), take(), take(), take()

-- Nil if a worker will take it, and otherwise what the cluster lacks.
local function find_lack()
  local lack = 'worker'
  for _, run in ipairs(call('SMEMBERS', WORKERS)) do
    if takes_programs(run) then
      local offers = cjson.decode(call('HGET', key('worker', run), 'info')).offers or {}
      for _, offered in ipairs(offers.programs or {}) do
        if offered == environment then
          return nil
        end
      end
      lack = (offers.programs or lack == 'environment') and 'environment' or 'upgrade'
    end
  end
  return lack
end

local taker, idle_cores = best_taker(environment)
local lack = not taker and find_lack()
if lack then
  return '{"lacks":"' .. lack .. '"}'
end
local tickets = tickets_of(environment, user)
if call('ZADD', tickets, arrival, ticket) == 0 then
  return '{}'
end
local is_first = call('ZCARD', tickets) == 1
if is_first then
  call('RPUSH', key('turns', environment), user)
end
-- A busy worker needs to hear only of a new user, who is owed a share of its cores.
if taker and (idle_cores > 0 or (idle_cores == 0 and is_first)) then
  wake(environment, taker)
end
return '{"added":true}'
