-- Sharing the slots of a full cluster: a session of a user who holds more is paused for one who holds less. The
-- newcomer starts at once, beside the session that is still being saved, so nobody can take the slot in between.
-- It needs ownership and placement.
local MAX_HOLDERS, MAX_EXAMINED, SEARCH_AGAIN_MS = 16, 2000, 200

-- How many slots the user holds, and which of their sessions on `runs` would go first: {held, examined, idle, busy}.
local function examine_holder(user, runs, limit, now)
  local names = call('SRANDMEMBER', key('live', user), limit)
  local holder = {held = call('SCARD', key('live', user)), examined = #names}
  for _, name in ipairs(names) do
    local id = user .. ':' .. name
    local fields = call('HMGET', key('session', id), 'run', 'incarnation', 'state', 'active_at', 'entry', 'epoch', 'parent_epoch', 'is_child', 'details')
    local asked_at = fields[1] and tonumber(call('ZSCORE', key('leaving', fields[1]), id))
    if asked_at and asked_at >= now - LEAVING_MS then
      holder.held = holder.held - 1
    elseif runs[fields[1]] and not fields[8] then
      -- Pausing a parent closes its children, so it is spared as a busy session is.
      local is_busy = fields[3] ~= 'ready' or fields[6] == fields[7] or call('EXISTS', key('open', fields[2])) == 1
        or (fields[9] or ''):find('"background":true', 1, true)
      -- Of idle sessions the one unused for longest goes first; of busy ones, the one that came last.
      local kind, order = 'idle', tonumber(fields[4])
      if is_busy then
        kind, order = 'busy', -tonumber(fields[5]:match('^%d+'))
      end
      if not holder[kind] or order < holder[kind].order then
        holder[kind] = {id = id, order = order}
      end
    end
  end
  return holder
end

-- An idle session gives way if its user is left with at least as many as the asker. Stopping a cell loses work,
-- so a busy one gives way only if its user holds twice as many.
local function find_surplus(asker, runs, now)
  local wanted, left, busy = call('SCARD', key('live', asker)) + 1, MAX_EXAMINED, nil
  for _, user in ipairs(call('ZREVRANGEBYSCORE', USERS, '+inf', wanted + 1, 'LIMIT', 0, MAX_HOLDERS)) do
    count_user(user)
    local holder = examine_holder(user, runs, left, now)
    if holder.idle and holder.held > wanted then
      return holder.idle.id
    end
    busy = busy or (holder.held >= 2 * wanted and holder.busy and holder.busy.id)
    left = left - holder.examined
  end
  return busy
end

-- Has a session leave one of these full workers for the user. Gives that worker's run, or nil.
local function make_room(user, workers)
  local runs, now = {}, now_ms()
  for _, worker in ipairs(workers) do
    runs[worker.run] = worker.may_overfill and worker.can_give_way
  end
  -- A search holds Redis up, so one that finds nothing is not repeated at once.
  if call('EXISTS', key('no_room', user)) == 1 then
    return nil
  end
  local id = find_surplus(user, runs, now)
  if not id then
    call('SET', key('no_room', user), 1, 'PX', SEARCH_AGAIN_MS)
    return nil
  end
  local session = load_session(id)
  call('ZADD', key('leaving', session.run), now, id)
  call('PEXPIRE', key('leaving', session.run), LEAVING_MS)
  deliver(session.run, own_envelope('give_way', session))
  return session.run
end
