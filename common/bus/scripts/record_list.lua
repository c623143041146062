#!lua flags=no-writes
-- include records
local shelf, from, limit = take_shelf(), take(), take_number()
local PAGE_BYTES = 4000000
local records, bytes, last = {}, 0, nil
repeat
  local names = call('ZRANGEBYLEX', key('shelf', shelf), from, '+', 'LIMIT', 0, limit + 1)
  for _, name in ipairs(names) do
    local record = describe_record(shelf, name, true)
    if record and (#records == limit or bytes > PAGE_BYTES) then
      return '{"records":' .. json_list(records) .. ',"next":' .. quote(last) .. '}'
    elseif record then
      table.insert(records, record)
      bytes, last = bytes + #record, name
    end
    from = '(' .. name
  end
until #names <= limit
return '{"records":' .. json_list(records) .. '}'
