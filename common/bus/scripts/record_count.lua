#!lua
-- include records
local shelf, name, payer, amount, ttl_ms = take_shelf(), take(), take(), take(), take_number()
local stored = record_key(shelf, name)
sweep_records()
local refused = record_version(shelf, name) == 0 and write_record(shelf, name, payer, 0, '0', '', ttl_ms)
if refused then
  return refused
end
call('HINCRBY', stored, 'value', amount)
call('HINCRBY', stored, 'version', 1)
return '{"value":' .. call('HGET', stored, 'value') .. '}'
