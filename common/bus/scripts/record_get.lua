#!lua flags=no-writes
return describe_record(take_shelf(), take()) or refusal('not_found', 'There is no such record.')
