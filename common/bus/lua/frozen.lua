-- Paused sessions whose last worker keeps their processes, frozen. A mark holds only for the epoch in which it was
-- made, since an earlier version places sessions without clearing it.
local function mark_frozen(session, run)
  call('SADD', key('frozen', run), session.id)
  call('HSET', session.key, 'frozen_on', run, 'frozen_epoch', session.epoch)
end

-- That worker's run, or nil.
local function frozen_on(session)
  local mark = call('HMGET', session.key, 'frozen_on', 'frozen_epoch')
  return tonumber(mark[2]) == session.epoch and mark[1] or nil
end

-- Unless that worker is about to wake it, it is made to beat at once, which is how it learns to end the processes.
local function unmark_frozen(session, next_run)
  local run = call('HGET', session.key, 'frozen_on')
  if run then
    call('HDEL', session.key, 'frozen_on', 'frozen_epoch')
    call('SREM', key('frozen', run), session.id)
    if run ~= next_run then
      call('PUBLISH', key('direct', run), '')
    end
  end
end
