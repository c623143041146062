#!lua flags=allow-oom
-- Ends a worker's run: because it is stopping (`beat` is ''), or because a gateway saw its heartbeat stay at `beat`.
-- include append
-- include describe
-- include ownership
local run, beat, ttl_ms = take(), take(), take_number()
local last_beat = call('HGET', key('worker', run), 'beat')
if not last_beat or (beat ~= '' and beat ~= last_beat) then
  return '{}'
end
return '{"lost":' .. json_list(bury(run, beat == '' and 'was stopped' or 'stopped answering', ttl_ms)) .. '}'
