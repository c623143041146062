#!lua flags=allow-oom
-- Publishes a request that needs no session to a worker with an embedding model. A user always gets the same one,
-- since that keeps the user's vectors.
-- include routed
local id, kind, gateway, number, deadline, json, payload = take(), take(), take(), take(), take(), take(), take()
local is_recovering = take() == '1'
local best, best_rank
for _, run in ipairs(call('SMEMBERS', WORKERS)) do
  local fields = call('HMGET', key('worker', run), 'name', 'draining', 'info')
  local rank = fields[2] .. redis.sha1hex(fields[1] .. id)
  if cjson.decode(fields[3]).embeddings and is_connected(run) and (not best or rank < best_rank) then
    best, best_rank = run, rank
  end
end
if not best then
  return is_recovering and AGAIN or refusal('unavailable', 'No running worker has an embedding model (model.embeddings).')
end
local message = envelope(kind, {id = id, incarnation = 'user'}, gateway, number, deadline, json, payload)
return send_direct(best, message)
