-- Serves whatever the fast path has left.

local QUEUED = { ours = 8, peer = 9, silent = 10 } -- The value: ms until a holder expires, or -1.

local function enter(verb, key, queue, id, terms, mode, lease)
  local creates = verb == 'enqueue' or verb == 'attempt'
  if creates and call('EXISTS', key, queue) == 0 then
    return HELD, add_hold(key, id, terms, mode, lease)
  end
  local renewal = verb ~= 'check' and lease
  local token = find_hold(key, id, mode, renewal)
  if token then
    return HELD, token
  end

  local queued = deadline_of(queue, id) > now()
  if queued and renewal then
    renew_waiter(queue, id, lease)
  elseif not queued and not creates then
    return ABSENT
  end
  local holders, must_wait = advance(key, queue, not queued)
  if holders and holders.kind == 'data' then
    return DATA, holders.type
  end
  if queued then
    token = find_hold(key, id, mode)
  else
    local limit = limit_of(mode) and limit_in_use(queue, holders)
    if limit and limit ~= limit_of(mode) then
      return LIMIT, limit
    elseif not must_wait and admits(holders, mode) then
      token = add_hold(key, id, terms, mode, lease)
    elseif verb == 'attempt' then
      return BUSY
    else
      add_waiter(queue, id, terms, lease)
    end
  end
  if token then
    return HELD, token
  end
  holders = holders or { kind = 'ours', wait = lease } -- Behind a mode of some later release.
  return QUEUED[holders.kind], tonumber(holders.wait)
end

local function withdraw(key, queue, id, terms, mode)
  local held = remove_hold(key, id, mode)
  local status, holders = held and HELD or ABSENT, nil
  if call('EXISTS', queue) == 1 then
    if not held and deadline_of(queue, id) > now() then
      status = QUEUED.ours
    end
    if not held then
      remove_waiter(queue, id, terms)
    end
    holders = advance(key, queue)
  elseif mode ~= 'write' then
    holders = holders_of(key)
  end
  if held and (not holders or mode == 'write' and holders.mode == 'read') then
    wake_redisson(tagged(key))
    wake_fair_waiter(tagged(key))
  end
  return status
end

-- For a slot that migrates, where only the main key can be relied on.
local function keep(key, id, mode, lease)
  local token = find_hold(key, id, mode, lease)
  return token and HELD or ABSENT, token or 0
end

-- The payload is the token; and on a Redlock, then the longest lease.
local function evict(key, queue, payload)
  local token, longest = match(payload, '^(%d+) ?(%d*)$')
  local id, mode = hold_with(key, token)
  if longest ~= '' then
    note_eviction(queue, token, longest)
  end
  if id then
    withdraw(key, queue, id, '', mode)
  end
  return DONE, {}
end

for i = served + 1, requests do
  local key, queue, verb, id, terms = KEYS[2 * i], KEYS[2 * i + 1], ARGV[3 * i - 2], ARGV[3 * i - 1], ARGV[3 * i]
  local mode, lease = match(terms, '^(%S+) (%d+)')
  -- One request that is refused must not fail its neighbours.
  local done, status, value
  if verb == 'withdraw' then
    done, status, value = pcall(withdraw, key, queue, id, terms, mode)
  elseif verb == 'inspect' then
    done, status, value = pcall(inspect, key)
  elseif verb == 'survey' then
    done, status, value = pcall(survey, key, queue)
  elseif verb == 'evict' then
    done, status, value = pcall(evict, key, queue, terms)
  elseif verb == 'read_record' then
    done, status, value = pcall(read_record, key, queue)
  elseif verb == 'write_record' then
    done, status, value = pcall(write_record, key, queue, id, terms)
  elseif verb == 'fenced_read' or verb == 'fenced_write' then
    done, status, value = pcall(pass_fence, key, queue, id, terms, verb == 'fenced_write')
  elseif verb == 'keep' then
    done, status, value = pcall(keep, key, id, mode, lease)
  elseif verb == 'vote' then
    done, status, value = pcall(vote, key, id, terms, mode, lease)
  elseif verb == 'confirm' or verb == 'refill' then
    done, status, value = pcall(confirm, key, queue, id, terms, verb == 'refill')
  elseif verb == 'undo' then
    done, status = pcall(undo, key, id, mode)
  else
    done, status, value = pcall(enter, verb, key, queue, id, terms, mode, lease)
  end
  if not done then
    status, value = FAILED, type(status) == 'table' and status.err or tostring(status)
  end
  reply[2 * i - 1], reply[2 * i] = status, value or 0
end
if last_token ~= stored_token then
  call('SET', KEYS[1], decimal(last_token))
end
return reply
