#!lua flags=allow-oom
-- Frees the names of the workspaces on a worker that is gone for good. If it returns, it lists them again.
-- include workspaces
local name, overview, count = take(), read_workspace_overview(), nil
for dir, holder in pairs(overview.holders) do
  if holder == name and not overview.servers[dir] then
    count = (count or 0) + call('ZCARD', key('workspaces', dir))
    call('UNLINK', key('workspaces', dir))
    call('HDEL', WORKSPACE_DIRS, dir)
  end
end
if not count then
  return refusal('not_found', 'No workspaces wait for a worker of that name to come back.', 'GET /v1/workspaces names the workers that are away.')
end
signal('workspaces', '{}')
return quote({worker = name, workspaces = count})
