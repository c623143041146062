-- The names of sessions that were not resumed in time, so that whoever comes back to one is told what became of it.
local EXPIRED_MARK_S = 366 * 86400

local function mark_expired(id, now)
  call('SET', key('expired', id), now, 'EX', EXPIRED_MARK_S)
end

-- For a new session of that name, whose worker passes the word on. Gives when it expired, or false.
local function take_expiry_mark(id)
  return call('GETDEL', key('expired', id))
end

local function refuse_if_expired(id)
  return call('EXISTS', key('expired', id)) == 1 and refusal('not_found', 'The session `' .. id:match('[^:]*$')
    .. '` has expired: it was not used in time (bus.paused_ttl_s), so its variables and files were deleted.',
    'Create it again, and it starts empty. Files in a workspace never expire.', 'expired')
end
