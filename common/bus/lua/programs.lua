-- An environment's queue of programs. Each user's tickets are sorted by arrival, and `turns` lists exactly the users who
-- have any. A ticket is "GATEWAY NUMBER CASES". `takers` scores each worker by its idle cores, or WOKEN.
local WOKEN = -1

local function tickets_of(environment, user)
  return key('tickets', environment .. ':' .. user)
end

local function takes_programs(run)
  return call('HGET', key('worker', run), 'draining') == '0' and is_connected(run)
end

-- The worker with the most idle cores, and its score. Those that have gone are dropped on the way.
local function best_taker(environment)
  local takers = key('takers', environment)
  while true do
    local best = call('ZRANGE', takers, -1, -1, 'WITHSCORES')
    if not best[1] or takes_programs(best[1]) then
      return best[1], tonumber(best[2])
    end
    call('ZREM', takers, best[1])
  end
end

local function wake(environment, run)
  call('ZADD', key('takers', environment), WOKEN, run)
  call('PUBLISH', key('direct', run), 'programs')
end
