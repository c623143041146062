#!lua flags=allow-oom
-- Stops placement on a worker, and has it beat at once, which is how it learns of it.
local name, sessions = take(), nil
for _, run in ipairs(call('SMEMBERS', WORKERS)) do
  if call('HGET', key('worker', run), 'name') == name then
    call('HSET', key('worker', run), 'draining', 1)
    call('PUBLISH', key('direct', run), '')
    sessions = (sessions or 0) + call('SCARD', key('owned', run))
  end
end
if not sessions then
  return refusal('not_found', 'No worker has that name.', 'GET /v1/workers lists them.')
end
signal('workers', '{}')
return quote({worker = name, sessions = sessions})
