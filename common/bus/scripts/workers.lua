#!lua flags=no-writes
-- Every run of a worker, with the JSON in the field that the argument names, if any.
local extra, workers = take(), {}
for i, run in ipairs(call('SMEMBERS', WORKERS)) do
  local worker = call('HMGET', key('worker', run), 'name', 'beat', 'timeout_ms', 'max_sessions', 'free_memory_mb',
    'started_at', 'heartbeat_at', 'draining', extra)
  local state = worker[8] == '1' and 'draining' or 'ready'
  if not is_connected(run) or now_ms() - worker[7] > tonumber(worker[3]) then
    state = 'silent'
  end
  workers[i] = string.format('{"run":"%s","name":%s,"state":"%s","beat":%s,"timeout_ms":%s,"sessions":%d,'
    .. '"max_sessions":%s,"free_memory_mb":%s,"started_at":%s,"heartbeat_at":%s,"extra":', run, quote(worker[1]),
    state, worker[2], worker[3], call('SCARD', key('owned', run)), worker[4], worker[5], worker[6], worker[7])
    .. json_or_null(worker[9]) .. '}'
end
return '{"workers":' .. json_list(workers) .. '}'
