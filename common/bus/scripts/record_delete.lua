#!lua flags=allow-oom
-- include records
local shelf, name = take_shelf(), take()
local record = describe_record(shelf, name)
remove_record(shelf, name)
return record or refusal('not_found', 'There is no such record.')
