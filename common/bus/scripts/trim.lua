#!lua flags=allow-oom
-- Drops the start of a log to keep a worker within its budget.
call('XTRIM', key('log', take()), 'MINID', take())
return '{}'
