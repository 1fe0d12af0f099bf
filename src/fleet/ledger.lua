-- Every decision of the fleet, made atomically in Redis and on its clock. Times are microseconds.
--
-- KEYS[1], a hash, is the roster: the members, and an epoch that changes when Redis has lost its
-- data. KEYS[2] is one shared host or group: each daemon's claim on it, and its rate.
-- KEYS[3], a hash, has the daemons' records of its other allowances by credential, and KEYS[4] those
-- credentials in order of change. Daemons merge records themselves. While there are any, one daemon
-- at a time has permits, so each starts its calls knowing of all that were started before.
--
-- ARGV is the operation, the daemon's name, its new records, its lease and the epoch it knows, then
-- the operation's own numbers. A message on a daemon's channel asks it to state a claim again, or if
-- empty, all.

local MUSTER = 300000 -- three of a daemon's attempts to reconnect
local LOOK_AHEAD = 10000 -- starts are granted this far ahead, so that round trips cost no rate
local MOST_RECORDS = 16384

local me, news, lease, known_epoch = ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

local function wake(daemon, message)
    redis.call('PUBLISH', 'headgate:1:wake:' .. daemon, message)
end

local function milliseconds_until(moment)
    return string.format('%d', math.ceil((moment - now) / 1000))
end

-- Drops the entries whose lease has run out. Returns the last expiry, and whether any was dropped.
local function expire(entries)
    local last, dropped = now + lease, false
    for daemon, entry in pairs(entries) do
        if entry.expires <= now then
            entries[daemon], dropped = nil, true
        else
            last = math.max(last, entry.expires)
        end
    end
    return last, dropped
end

-- After a loss of data nothing is granted until the members of the former epoch, which each state
-- their claims before they renew, are all back or have had a lease to come.
local function muster(roster, known_members)
    if known_epoch ~= 0 and known_epoch ~= roster.epoch and not roster.members[me] then
        roster.expected = math.max(roster.expected, known_members)
        roster.returned = roster.returned + 1
        roster.patience = math.max(roster.patience, lease)
    end
    return roster.epoch + (roster.returned < roster.expected and roster.patience or MUSTER)
end

-- Returns the epoch and the time, then each member's name and its running and queued calls.
local function renew(stays, known_members, running, queued)
    local packed = redis.call('HGET', KEYS[1], 'roster')
    local roster = packed and cmsgpack.unpack(packed)
        or {epoch = now, members = {}, expected = 0, returned = 0, patience = MUSTER}
    local last_expiry, changed = expire(roster.members)
    local opens_at = muster(roster, known_members)
    changed = changed or stays == 0 or not roster.members[me]
    roster.members[me] = stays == 1 and {expires = now + lease, running, queued} or nil

    redis.call('HSET', KEYS[1], 'epoch', roster.epoch, 'opens_at', opens_at,
        'roster', cmsgpack.pack(roster))
    redis.call('PEXPIRE', KEYS[1], milliseconds_until(last_expiry))

    local reply = {roster.epoch, now}
    for daemon, member in pairs(roster.members) do
        reply[#reply + 1] = {daemon, member[1], member[2]}
        if changed and daemon ~= me then
            wake(daemon, '')
        end
    end
    return reply
end

-- The strictest settings and the totals of all claims, and the line of those that want more.
local function survey(gate)
    local all = {limit = math.huge, interval = 0, burst = math.huge, held = 0, queued = 0,
        first_expiry = math.huge, line = {}}
    for daemon, claim in pairs(gate.claims) do
        all.limit = math.min(all.limit, claim.limit)
        if claim.interval > 0 then
            all.interval = math.max(all.interval, claim.interval)
            all.burst = math.min(all.burst, claim.burst)
        end
        all.held, all.queued = all.held + claim.held, all.queued + claim.queued
        all.first_expiry = math.min(all.first_expiry, claim.expires)
        all.takes_turns = all.takes_turns or claim.takes_turns
        all.has_permits = all.has_permits or (claim.permits or 0) > 0
        if claim.wanted > 0 then
            all.line[#all.line + 1] = daemon
        end
    end
    table.sort(all.line, function(a, b) return gate.claims[a].turn < gate.claims[b].turn end)
    return all
end

-- What is owed is a number of starts, which a quicker rate earns sooner.
local function follow_rate(gate, all)
    if all.interval == 0 then
        return
    end
    if all.interval < (gate.interval or 0) and gate.paid_at > now then
        gate.paid_at = now + math.ceil((gate.paid_at - now) / gate.interval * all.interval)
    end
    gate.interval = all.interval
end

-- When the rate allows the next start.
local function next_start(gate, all)
    return all.interval > 0 and gate.paid_at - (all.burst - 1) * all.interval or 0
end

local function starts_within_reach(first, all)
    return 1 + math.floor((now + LOOK_AHEAD - first) / all.interval)
end

-- Deals the free slots one at a time along the line. No start is booked for later, since its call
-- may be abandoned by then. One that the first in line leaves unused opens the way for the second.
local function deal(gate, all)
    local portions, free, line = {}, all.limit - all.held, all.line
    if all.interval > 0 then
        free = math.min(free, starts_within_reach(next_start(gate, all), all))
    end
    if all.takes_turns then
        line = all.has_permits and {} or {line[1]}
    end
    repeat
        local before = free
        for _, daemon in ipairs(line) do
            local portion = portions[daemon] or 0
            if free > 0 and portion < gate.claims[daemon].wanted then
                portions[daemon], free = portion + 1, free - 1
            end
        end
    until free == before
    return portions
end

-- Books up to `most` starts. Returns how many, and the first.
local function book_starts(gate, all, most)
    if all.interval == 0 then
        return most, now
    end
    gate.paid_at = math.max(gate.paid_at, now)
    local first = next_start(gate, all)
    local count = math.min(most, starts_within_reach(first, all))
    gate.paid_at = gate.paid_at + count * all.interval
    return count, first
end

local function go_to_back(gate, claim)
    gate.turns = gate.turns + 1
    claim.turn = gate.turns
end

local function read_entry(credential)
    local packed = redis.call('HGET', KEYS[3], credential)
    return packed and cmsgpack.unpack(packed) or {}
end

-- The other daemons' records that are newer than `version`, each as its daemon and its text.
local function records_since(gate, version)
    local records = {}
    if (gate.version or 0) > version then
        for _, credential in ipairs(redis.call('ZRANGEBYSCORE', KEYS[4], version + 1, '+inf')) do
            for daemon, record in pairs(read_entry(credential)) do
                if daemon ~= me and record.version > version and record.expires > now then
                    records[#records + 1] = {daemon, record.text}
                end
            end
        end
    end
    return records
end

-- A record stands in for those that its daemon had merged, unless their calls may still be running.
local function keep_records(gate, merged)
    gate.version = math.max(now, (gate.version or 0) + 1)
    for _, record in ipairs(cjson.decode(news)) do
        local credential, expires = record[1], math.max(record[2], now + lease)
        local entry = read_entry(credential)
        for daemon, other in pairs(entry) do
            if other.expires <= now or other.version <= merged and not gate.claims[daemon] then
                entry[daemon] = nil
            end
        end
        entry[me] = {version = gate.version, expires = expires, text = record[3]}
        redis.call('HSET', KEYS[3], credential, cmsgpack.pack(entry))
        redis.call('ZADD', KEYS[4], gate.version, credential)
        gate.records_expire = math.max(gate.records_expire or 0, expires)
    end
    for _ = MOST_RECORDS + 1, redis.call('ZCARD', KEYS[4]) do
        redis.call('HDEL', KEYS[3], redis.call('ZPOPMIN', KEYS[4])[1])
    end
    redis.call('PEXPIRE', KEYS[3], milliseconds_until(gate.records_expire))
    redis.call('PEXPIRE', KEYS[4], milliseconds_until(gate.records_expire))
end

local function take_portion(gate, all, mine)
    local portion = deal(gate, all)[me]
    if not portion then
        return 0, math.max(now, next_start(gate, all))
    end
    local permits, first = book_starts(gate, all, portion)
    -- A daemon asks for no more while it has permits left, as it will if their time is yet to come.
    local is_booked_ahead = first + (permits - 1) * all.interval > now
    mine.wanted = is_booked_ahead and 0 or mine.wanted - permits
    mine.held, mine.queued = mine.held + permits, mine.queued - permits
    go_to_back(gate, mine)
    mine.permits = mine.permits + permits
    return permits, first
end

-- When time alone may bring this daemon a start: the fleet opens, the rate reaches its place in
-- the line, or another's lease runs out.
local function next_chance(gate, all, closed_until)
    if closed_until > now then
        return closed_until
    end
    for place, daemon in ipairs(all.line) do
        local due = next_start(gate, all) + (place - 1) * all.interval - LOOK_AHEAD
        if daemon == me and due > now then
            return math.min(due, all.first_expiry)
        end
    end
    return all.first_expiry
end

-- Replaces this daemon's claim, and returns its grant. A limit of 0 withdraws the claim.
local function claim(held, wanted, queued, limit, interval, burst, unused, takes_turns, merged)
    local roster = redis.call('HMGET', KEYS[1], 'epoch', 'opens_at')
    local epoch, opens_at = tonumber(roster[1]) or 0, tonumber(roster[2]) or now
    local packed = redis.call('GET', KEYS[2])
    local gate = packed and cmsgpack.unpack(packed)
        or {claims = {}, turns = 0, paid_at = 0, resume_at = 0}
    local last_expiry = expire(gate.claims)

    local former = gate.claims[me]
    local mine = {held = held, wanted = wanted, queued = queued, limit = limit, interval = interval,
        burst = burst, expires = now + lease, permits = unused,
        takes_turns = takes_turns == 1 or news ~= '' or (gate.records_expire or 0) > now,
        turn = former and former.wanted > 0 and former.turn}
    if not mine.turn then
        go_to_back(gate, mine)
    end
    gate.claims[me] = limit > 0 and mine or nil
    local records = records_since(gate, merged)
    if news ~= '' then
        keep_records(gate, merged)
    end

    local all, permits, first, portions = survey(gate), 0, now, {}
    follow_rate(gate, all)
    -- Only the first release of this format put a pause here.
    local closed_until = math.max(opens_at, gate.resume_at)
    if epoch ~= 0 and epoch == known_epoch and now >= closed_until then
        permits, first = take_portion(gate, all, mine)
        all = permits > 0 and survey(gate) or all
        portions = deal(gate, all)
    end
    -- Those behind it have set their timers by their places in the line.
    local gave_up_place = all.interval > 0 and former and former.wanted > 0 and wanted == 0
    for daemon, other in pairs(gate.claims) do
        local awaits_news = news ~= '' and other.queued > 0 and other.wanted == 0
        local moves_up = gave_up_place and other.wanted > 0 and other.turn > former.turn
        if daemon ~= me and (awaits_news or moves_up or portions[daemon]) and not other.woken then
            other.woken = true
            wake(daemon, KEYS[2])
        end
    end
    redis.call('SET', KEYS[2], cmsgpack.pack(gate), 'PX', milliseconds_until(
        math.max(last_expiry, gate.paid_at, gate.resume_at, gate.records_expire or 0)))

    local ask_again_at = portions[me] and now or next_chance(gate, all, closed_until)
    return {epoch, permits, first - now, math.max(0, gate.resume_at - now),
        limit > 0 and all.limit or 0, all.interval, all.held, all.queued,
        mine.wanted, mine.wanted > 0 and ask_again_at - now or -1, gate.version or 0, records}
end

local numbers = {}
for i = 6, #ARGV do
    numbers[i - 5] = tonumber(ARGV[i])
end
return ({renew = renew, claim = claim})[ARGV[1]](unpack(numbers))
