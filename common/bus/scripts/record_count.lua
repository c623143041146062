#!lua
-- include records
local shelf, name, amount, ttl_ms = take_shelf(), take(), take(), take_number()
local stored = record_key(shelf, name)
sweep_records()
if call('EXISTS', stored) == 0 then
  write_record(shelf, name, 0, 0, ttl_ms)
end
call('HINCRBY', stored, 'value', amount)
call('HINCRBY', stored, 'version', 1)
return '{"value":' .. call('HGET', stored, 'value') .. '}'
