-- Handing a paused session to its next worker unasked. It needs `ownership` and `placement`.

--- The run of the worker that is told to resume it, or nil if none has room.
local function pass_to_heir(session)
  local heir = roomiest(fitting_workers(needs_of_session(session)), frozen_on(session))
  if heir then
    assign(session, heir, own_envelope('resume', session))
  end
  return heir
end
