-- A group of hosts that share one rate. Redis runs this as one atomic step.
--
-- KEYS[1] holds the group and KEYS[2] a hash of its hosts, all as MessagePack. A pair is {up, down}, in
-- bytes per second, and a rate of 0 is unlimited.
--
-- The invariant: a live host's `held` is at least the share in force there. It rises when a share
-- is granted, and falls only when the host itself reports a lower one. A grant comes out of what
-- nobody holds, so the shares in force never add up to more than the rate.

local LEASE_MS = 2000 -- LEASE_NS
local HOSTS_MAX = 1000 -- FLEET_HOSTS_MAX
local SILENCE_MS = 1000
local FORGET_MS = 3600 * 1000
local PLAN_MAX_AGE_MS = 400
local FLOORS_PART = 100 -- the idle hosts' floors come to this part of the rate at most
local RESERVE_PART = 256 -- kept free, so that a newcomer has something at once

local floor, min, max = math.floor, math.min, math.max
local time = redis.call('TIME')
local now_ms = time[1] * 1000 + floor(time[2] / 1000)

local function decoded(packed)
    return packed and cmsgpack.unpack(packed)
end

local function pair_at(index)
    return {tonumber(ARGV[index]), tonumber(ARGV[index + 1])}
end

local function save_group(group)
    redis.call('SET', KEYS[1], cmsgpack.pack(group), 'PX', FORGET_MS)
end

local function save_host(id, host)
    redis.call('HSET', KEYS[2], id, cmsgpack.pack(host))
end

-- While a group settles, hosts that it does not know of may hold leases. So for the length of one
-- lease no share is raised and none runs out.
local function is_settling(group)
    return group.clock < group.settled
end

local function start_settling(group)
    group.settled = group.clock + LEASE_MS
end

local function new_group(rate)
    redis.call('DEL', KEYS[2])
    return {rate = rate, revision = 0, stepped_ms = now_ms, clock = 0, settled = LEASE_MS,
            replan = 0, live = 0, lost = 0, held = {0, 0}, level = {0, 0}, bonus = {0, 0}}
end

-- Leases run on the group's own clock. It follows the server's, except across a stall or a step,
-- after which the hosts need time to be heard again. Returns how long nobody was heard.
local function advance_clock(group)
    local silence_ms = now_ms - group.stepped_ms
    group.stepped_ms = now_ms
    if silence_ms < 0 or silence_ms > SILENCE_MS then
        start_settling(group)
    else
        group.clock = group.clock + silence_ms
    end
    return silence_ms
end

local function budget_of(rate)
    return rate - floor(rate / RESERVE_PART)
end

local function at_least_floor(demand, rate, live)
    return max(demand, floor(rate / FLOORS_PART / live), 1)
end

-- Max-min fairness: each host gets its demand up to `level`. If all are content, the `bonus`
-- spreads what is left.
local function fill(demands, rate)
    local left, live = budget_of(rate), #demands
    table.sort(demands)
    for index, demand in ipairs(demands) do
        local level = floor(left / (live - index + 1))
        demand = at_least_floor(demand, rate, live)
        if demand > level then
            return level, 0
        end
        left = left - demand
    end
    return rate, floor(left / live)
end

-- A lost host holds nothing, but still counts when the rate is cut into equal shares: it may be
-- cut off and using one.
local function count_lost(group, id, host)
    if group.clock - host.seen > FORGET_MS or group.lost >= HOSTS_MAX then
        redis.call('HDEL', KEYS[2], id)
        return
    end
    group.lost = group.lost + 1
    if not host.lost then
        host.lost, host.held = true, {0, 0}
        save_host(id, host)
    end
end

-- Ends leases and finds the fair level. This alone reads every host, so a larger group does it
-- less often. It leaves the caller's share out of `held`.
local function plan(group, own_id, own_demand)
    local demands = {{own_demand[1]}, {own_demand[2]}}
    local entries = redis.call('HGETALL', KEYS[2])
    group.live, group.lost, group.held = 1, 0, {0, 0}
    for index = 1, #entries, 2 do
        local id, host = entries[index], cmsgpack.unpack(entries[index + 1])
        local has_run_out = group.clock - host.seen > LEASE_MS and not is_settling(group)
        if id ~= own_id and (host.lost or has_run_out) then
            count_lost(group, id, host)
        elseif id ~= own_id then
            group.live = group.live + 1
            for way = 1, 2 do
                group.held[way] = group.held[way] + host.held[way]
                demands[way][group.live] = host.demand[way]
            end
        end
    end
    for way = 1, 2 do
        group.level[way], group.bonus[way] = fill(demands[way], group.rate[way])
    end
    group.replan = group.clock + min(group.live - 1, PLAN_MAX_AGE_MS)
end

-- Here `group.held` is what the other hosts hold. A share of 0 is none yet. Also returns whether
-- the grant is well short of the fair share, because others have yet to lower theirs.
local function grant(group, way, share, demand)
    local rate, live = group.rate[way], group.live
    if rate == 0 then
        return 0
    end
    local reserve = rate - budget_of(rate)
    local most = share
    if is_settling(group) then
        reserve = reserve / live
    else
        reserve = min(reserve, rate - group.held[way])
        most = max(share, budget_of(rate) - group.held[way])
    end
    if share == 0 then
        most = max(most, floor(reserve / (live + 1)))
    end
    local fair = min(at_least_floor(demand, rate, live), group.level[way]) + group.bonus[way]
    return max(1, min(fair, most)), most < fair * 0.95 and not is_settling(group)
end

local function take_out(group, host)
    if host.lost then
        group.lost = group.lost - 1
    else
        group.live = group.live - 1
        group.held = {group.held[1] - host.held[1], group.held[2] - host.held[2]}
    end
end

-- The highest revision of the rate wins, which carries a live change through a restart of Redis.
-- A host that has just started (revision -1) decides only where nobody else is present.
local function agree_on_rate(group, rate, revision, is_alone)
    if revision > group.revision or (revision < 0 and is_alone) then
        group.rate, group.revision, group.replan = rate, max(revision, 0), 0
    end
    if not is_settling(group) then
        group.revision = max(group.revision, 1)
    end
end

local function host_list()
    local rows, entries = {}, redis.call('HGETALL', KEYS[2])
    for index = 1, #entries, 2 do
        local host = cmsgpack.unpack(entries[index + 1])
        rows[#rows + 1] = {entries[index], host.name, host.lost and 1 or 0, host.held[1],
                           host.held[2], host.demand[1], host.demand[2]}
    end
    return rows
end

local commands = {}

-- step ID NAME SEQUENCE REVISION RATE*2 SHARE*2 DEMAND*2 WANTS_HOST_LIST
function commands.step(group)
    local id, sequence, revision = ARGV[2], tonumber(ARGV[4]), tonumber(ARGV[5])
    local rate, share, demand = pair_at(6), pair_at(8), pair_at(10)
    group = group or new_group(rate)
    local silence_ms = advance_clock(group)
    local before = decoded(redis.call('HGET', KEYS[2], id))
    if before and not before.lost and sequence <= before.sequence then
        return redis.error_reply('TRYAGAIN a later report of this host came first')
    elseif before then
        take_out(group, before)
    elseif revision >= 0 and not is_settling(group) then
        start_settling(group) -- this host was forgotten, and so may others have been
    end
    if group.live >= HOSTS_MAX and silence_ms <= SILENCE_MS then
        return redis.error_reply('FULL the group has ' .. HOSTS_MAX .. ' hosts, which is the most')
    end

    agree_on_rate(group, rate, revision, group.live == 0 or silence_ms > LEASE_MS)
    group.live = group.live + 1
    local is_planning = group.clock >= group.replan
    if is_planning then
        plan(group, id, demand)
    end
    local granted, held, is_short = {}, {}, {}
    for way = 1, 2 do
        granted[way], is_short[way] = grant(group, way, share[way], demand[way])
        held[way] = max(granted[way], share[way])
        group.held[way] = group.held[way] + held[way]
    end

    save_host(id, {name = ARGV[3], sequence = sequence, seen = group.clock, held = held,
                   demand = demand})
    if is_planning then
        redis.call('PEXPIRE', KEYS[2], FORGET_MS)
    end
    save_group(group)
    return {group.revision, group.rate[1], group.rate[2], granted[1], granted[2],
            group.live + group.lost, is_settling(group) and 1 or 0,
            (is_short[1] or is_short[2]) and 1 or 0, now_ms, ARGV[12] == '1' and host_list() or {}}
end

-- leave ID
function commands.leave(group)
    local host = group and decoded(redis.call('HGET', KEYS[2], ARGV[2]))
    if not host then
        return 0
    end
    redis.call('HDEL', KEYS[2], ARGV[2])
    take_out(group, host)
    group.replan = 0
    if group.live + group.lost > 0 then
        save_group(group)
    else
        redis.call('DEL', KEYS[1])
    end
    return 1
end

-- rate RATE*2. Returns how many hosts are there to hear of it.
function commands.rate(group)
    if not group or now_ms - group.stepped_ms > LEASE_MS then
        return 0
    end
    group.rate, group.revision, group.replan = pair_at(2), max(group.revision + 1, now_ms), 0
    save_group(group)
    return group.live
end

-- Changes nothing, but fails where the login may not use the group.
function commands.hello()
    return redis.call('HLEN', KEYS[2])
end

return commands[ARGV[1]](decoded(redis.call('GET', KEYS[1])))
