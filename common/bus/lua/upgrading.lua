-- A released worker would ignore a new option. `what` names the option, with its verb.
local function check_workers_are_upgraded(what)
  for _, run in ipairs(call('SMEMBERS', WORKERS)) do
    local fields = call('HMGET', key('worker', run), 'name', 'info')
    if not cjson.decode(fields[2]).offers then
      return refusal('conflict', what .. ' off until every worker has been upgraded, and ' .. fields[1]
        .. ' has not.', 'The operator can upgrade or stop that worker.')
    end
  end
end
