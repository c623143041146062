#!lua flags=allow-oom
-- Gives a worker tickets, taking the users in turn. Each ticket's gateway is told in the same step, so none is lost.
-- include programs
local run, idle_cores, room, allowance = take(), take_number(), take_number(), take_number()
local environments, waiting = cjson.decode(take()), cjson.decode(take())
local MAX_STEPS = 1000
if not takes_programs(run) then
  return '{}'
end

local taken_tickets, held_back, has_more, others_are_idle, steps = {}, {}, false, false, 0

local function take_ticket(environment, user)
  local tickets = tickets_of(environment, user)
  local ticket = call('ZPOPMIN', tickets)[1]
  if call('EXISTS', tickets) == 1 then
    call('RPUSH', key('turns', environment), user)
  end
  local gateway, number, cases = (ticket or ''):match('^(%S+) (%d+) (%d+)$')
  local message = '{"run":"' .. run .. '"}'
  -- If nobody listens, the gateway has gone, or will queue the ticket again when it is back.
  if gateway and is_connected(gateway, 'replies') then
    call('PUBLISH', key('replies', gateway), 'turn ' .. number .. ' ' .. #message .. '\n' .. message)
    table.insert(taken_tickets, string.format('["%s %s","%s",%s]', gateway, number, user, cases))
    waiting[user] = (waiting[user] or 0) + cases
    idle_cores, room = idle_cores - cases, room - 1
  end
end

for _, environment in ipairs(environments) do
  local turns, passed_over = key('turns', environment), {}
  local other, other_idle_cores = best_taker(environment)
  local other_is_idle = other and other ~= run and other_idle_cores > 0
  others_are_idle = others_are_idle or other_is_idle == true
  -- Work is taken ahead of need only if no other worker could start it now.
  while room > 0 and steps < MAX_STEPS and (idle_cores > 0 or not other_is_idle) do
    local user = call('LPOP', turns)
    steps = steps + 1
    if not user then
      break
    elseif (waiting[user] or 0) < allowance then
      take_ticket(environment, user)
    else
      table.insert(passed_over, 1, user)
      table.insert(held_back, quote(user))
    end
  end
  local others_wait = call('EXISTS', turns) == 1
  if passed_over[1] then
    call('LPUSH', turns, unpack(passed_over))
  end
  if other_is_idle and (others_wait or passed_over[1]) then
    wake(environment, other)
  end
  has_more = has_more or others_wait
end
idle_cores = math.max(idle_cores, 0)
for _, environment in ipairs(environments) do
  call('ZADD', key('takers', environment), idle_cores, run)
end
return string.format('{"tickets":%s,"held_back":%s,"has_more":%s,"others_are_idle":%s,"idle_cores":%d}',
  json_list(taken_tickets), json_list(held_back), tostring(has_more), tostring(others_are_idle), idle_cores)
