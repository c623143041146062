#!lua
-- include records
local shelf, name, payer, value, summary = take_shelf(), take(), take(), take(), take()
local if_version, ttl_ms, max_records, max_bytes = take_number(), take_number(), take_number(), take_number()
if #value > max_bytes then
  return refusal('too_large', 'A record holds at most ' .. max_bytes .. ' bytes.')
end
sweep_records()
local version = record_version(shelf, name)
if if_version >= 0 and if_version ~= version then
  return refusal('conflict', if_version == 0 and 'It already exists.' or 'It was changed since it was read.')
elseif version == 0 and max_records > 0 and call('ZCARD', key('shelf', shelf)) >= max_records then
  return refusal('too_large', 'At most ' .. max_records .. ' of these can be kept.', 'Delete one first.')
end
return write_record(shelf, name, payer, version + 1, value, summary, ttl_ms) or '{"version":' .. version + 1 .. '}'
