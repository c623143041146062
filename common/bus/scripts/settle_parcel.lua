#!lua flags=allow-oom
-- A session has unpacked a parcel, or found that it cannot.
-- include append
-- include describe
-- include ownership
local incarnation, folder, parcel_id, was_unpacked = take(), take(), take(), take() == '1'
local parcels = key('parcels', incarnation)
local parcel = call('HGET', parcels, folder)
if parcel and parcel:find(parcel_id .. '"', 1, true) then
  discard({incarnation = incarnation}, parcel)
  if was_unpacked then
    call('HSET', parcels, folder, '')
  else
    call('HDEL', parcels, folder)
  end
end
return 'ok'
