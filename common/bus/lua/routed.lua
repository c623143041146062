-- What a script that routes a request answers once it has sent it, or if the gateway should try again.
local function sent(run)
  return '{"route":"sent","run":"' .. run .. '"}'
end
local AGAIN = '{"route":"again"}'

local function send_direct(run, message)
  return is_connected(run) and call('PUBLISH', key('direct', run), message) and sent(run) or AGAIN
end
