#!lua flags=no-writes
-- include records
return describe_record(take_shelf(), take()) or refusal('not_found', 'There is no such record.')
