#!lua flags=allow-oom
-- It has the flags of `beat`, so Redis refuses it whenever it would refuse a heartbeat.
return '{}'
