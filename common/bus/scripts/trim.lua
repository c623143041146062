#!lua flags=allow-oom
-- Drops the start of a log to keep a worker within its budget.
-- include append
trim_log(take(), take())
return '{}'
