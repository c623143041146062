-- Takes the arguments with which a worker names a session of its own, and returns if it is not.
local id, incarnation, run, epoch = take(), take(), take(), take_number()
local session = load_session(id)
if not session or (session.incarnation == incarnation and session.epoch < epoch) then
  return 'missing'
elseif session.incarnation ~= incarnation or session.epoch ~= epoch or session.run ~= run then
  return 'fenced'
end
