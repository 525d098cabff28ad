-- The store's script is this file, holds.lua, queue.lua and requests.lua, joined in that order.
-- docs/stores/redis.md describes the layout, which clients of every release share.
--
-- A claim is an id and its terms: "MODE LEASE_MS PID HOST LABEL", where MODE is "write", "read" or
-- "permit:LIMIT". Numbers are sent to Redis through decimal(), as Lua would round long ones.

local call, try, format, match = redis.call, redis.pcall, string.format, string.match

local function decimal(number)
  return format('%d', number)
end

local microseconds
local function clock()
  if not microseconds then
    local time = call('TIME')
    microseconds = time[1] * 1000000 + time[2]
  end
  return microseconds
end

local function now()
  return math.floor(clock() / 1000)
end

-- The clock keeps tokens rising when the counter was lost; the counter, when the clock went back.
local last_token
local function next_token()
  last_token = math.max((last_token or call('GET', KEYS[1]) or 0) + 1, clock())
  return last_token
end

local function keep_for_at_least(key, milliseconds)
  if call('PTTL', key) < milliseconds then
    call('PEXPIRE', key, decimal(milliseconds))
  end
end
