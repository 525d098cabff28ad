-- One node of a Redlock. Its holds are as any others, but there is no queue, and a hold has token 0
-- until the client has chosen one from all the nodes' proposals.

local function vote(key, id, terms, mode, lease)
  local holders = holders_of(key)
  if holders and holders.kind == 'data' then
    return DATA, holders.type
  elseif not admits(holders, mode) then
    return BUSY
  end
  local token = next_token()
  add_hold(key, id, terms, mode, lease, 0)
  return HELD, token
end

-- Renews a hold, and stores its token with it and in the counter. The payload is "TOKEN TERMS".
local function confirm(key, queue, id, details, refills)
  local token, terms, mode, lease = match(details, '^(%d+) ((%S+) (%d+).*)$')
  token = tonumber(token)
  local stored = find_hold(key, id, mode, lease)
  if stored ~= token then
    if call('ZSCORE', queue, 'evicted:' .. decimal(token)) then
      return STALE, decimal(token)
    end
    last_token = math.max(next_token(), token)
    call('SET', KEYS[1], decimal(last_token))
    if not stored and not (refills and admits(holders_of(key), mode)) then
      return ABSENT
    end
    add_hold(key, id, terms, mode, lease, token)
  end
  return HELD, token
end

-- Otherwise the holder could not tell an eviction from a restart, and would put its hold back.
local function note_eviction(queue, token, milliseconds)
  call('ZADD', queue, '-1', 'evicted:' .. token)
  keep_for_at_least(queue, tonumber(milliseconds))
end

-- It publishes nothing, or a waiter that keeps winning one node would keep waking itself.
local function undo(key, id, mode)
  return remove_hold(key, id, mode) and HELD or ABSENT
end
