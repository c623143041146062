#!lua flags=allow-oom
-- include programs
local environment, user, ticket = take(), take(), take()
local tickets = tickets_of(environment, user)
if call('ZREM', tickets, ticket) == 1 and call('EXISTS', tickets) == 0 then
  call('LREM', key('turns', environment), 1, user)
end
return '{}'
