#!lua flags=allow-oom
-- The first call on each connection. It may write, so a replica refuses it.
call('SET', prefix .. 'format', FORMAT, 'NX')
local server = redis.VALKEY_VERSION and 'Valkey ' .. redis.VALKEY_VERSION or 'Redis ' .. redis.REDIS_VERSION
return {FORMAT, call('GET', prefix .. 'format'), server}
