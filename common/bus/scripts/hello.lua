#!lua flags=allow-oom,no-cluster
-- The first call on each connection. It may write, so a replica refuses it.
local quota_bytes = take()
call('SET', prefix .. 'format', FORMAT, 'NX')
local format = call('GET', prefix .. 'format')
if quota_bytes ~= '' and format == FORMAT then
  call('SET', prefix .. 'quota_bytes', quota_bytes)
end
local server = redis.VALKEY_VERSION and 'Valkey ' .. redis.VALKEY_VERSION or 'Redis ' .. redis.REDIS_VERSION

-- INFO may be renamed, or barred by an ACL, and then the policy is ''.
local exists, is_allowed = pcall(redis.acl_check_cmd, 'INFO', 'memory')
local info = exists and is_allowed and call('INFO', 'memory') or ''
return {FORMAT, format, server, info:match('maxmemory_policy:(%S+)') or '', tonumber(info:match('\nmaxmemory:(%d+)')) or 0}
