#!lua
-- A part of a large event, ahead of the `write_batch` that names them all. Gives the part's number.
-- include fence
local seq, part = take(), take()
if tonumber(seq) <= session.seq then
  return 0 -- The event is already there, and `write_batch` will skip it too.
end
return tonumber(call('XADD', key('parts', incarnation), seq .. '-*', 'p', part):match('%d+$'))
