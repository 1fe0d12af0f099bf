-- Every decision of the fleet, made atomically in Redis and on its clock. Times are microseconds.
--
-- KEYS[1], a hash, is the roster: the members, and an epoch that changes when Redis has lost its
-- data. KEYS[2] is one shared host or group: each daemon's claim on it, its rate and its pause.
-- ARGV is the operation, the daemon's name, its lease and the epoch it knows, then the operation's
-- own numbers. A message on a daemon's channel asks it to state a claim again, or if empty, all.

local MUSTER = 300000 -- three of a daemon's attempts to reconnect
local LOOK_AHEAD = 10000 -- starts are granted this far ahead, so that round trips cost no rate

local me, lease, known_epoch = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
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

-- Returns the epoch, then each member's name and its running and queued calls.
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

    local reply = {roster.epoch}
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
        if claim.wanted > 0 then
            all.line[#all.line + 1] = daemon
        end
    end
    table.sort(all.line, function(a, b) return gate.claims[a].turn < gate.claims[b].turn end)
    return all
end

-- Deals the free slots one at a time along the line. After a pause, one daemon goes first.
local function deal(gate, all)
    local portions, free, line = {}, all.limit - all.held, all.line
    if gate.on_trial then
        free, line = math.min(free, 1), {gate.prober or line[1]}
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

-- Books up to `most` starts, and at least one however far off. Returns how many, and the first.
local function book_starts(gate, all, most)
    if all.interval == 0 then
        return most, now
    end
    local paid_at = math.max(gate.paid_at, now)
    local first = paid_at - (all.burst - 1) * all.interval
    local within_reach = 1 + math.floor((now + LOOK_AHEAD - first) / all.interval)
    local count = math.max(1, math.min(most, within_reach))
    gate.paid_at = paid_at + count * all.interval
    return count, first
end

local function go_to_back(gate, claim)
    gate.turns = gate.turns + 1
    claim.turn = gate.turns
end

local function note_pause(gate, pause, on_trial)
    local is_news = pause > 0 and now + pause > gate.resume_at + LOOK_AHEAD
    if pause > 0 then
        gate.resume_at = math.max(gate.resume_at, now + pause)
        gate.on_trial, gate.prober, gate.passed = true, nil, nil
    elseif gate.prober == me and on_trial == 0 then
        gate.on_trial, gate.prober, gate.passed = nil, nil, true
    end
    local prober = gate.claims[gate.prober or '']
    if not prober or prober.held + prober.wanted == 0 then
        gate.prober = nil
    end
    return is_news
end

local function take_portion(gate, all, mine)
    local portion = deal(gate, all)[me]
    if not portion then
        return 0, now
    end
    local permits, first = book_starts(gate, all, portion)
    -- A daemon asks for no more while it has permits left, as it will if their time is yet to come.
    local is_booked_ahead = first + (permits - 1) * all.interval > now
    mine.wanted = is_booked_ahead and 0 or mine.wanted - permits
    mine.held, mine.queued = mine.held + permits, mine.queued - permits
    go_to_back(gate, mine)
    gate.prober = gate.on_trial and me
    return permits, first
end

-- Replaces this daemon's claim, and returns its grant. A limit of 0 withdraws the claim.
local function claim(held, wanted, queued, limit, interval, burst, pause, on_trial)
    local roster = redis.call('HMGET', KEYS[1], 'epoch', 'opens_at')
    local epoch, opens_at = tonumber(roster[1]) or 0, tonumber(roster[2]) or now
    local packed = redis.call('GET', KEYS[2])
    local gate = packed and cmsgpack.unpack(packed)
        or {claims = {}, turns = 0, paid_at = 0, resume_at = 0}
    local last_expiry = expire(gate.claims)

    local former = gate.claims[me]
    local mine = {held = held, wanted = wanted, queued = queued, limit = limit, interval = interval,
        burst = burst, expires = now + lease, turn = former and former.wanted > 0 and former.turn}
    if not mine.turn then
        go_to_back(gate, mine)
    end
    gate.claims[me] = limit > 0 and mine or nil
    local is_new_pause = note_pause(gate, pause, on_trial)

    local all, permits, first, portions = survey(gate), 0, now, {}
    local closed_until = math.max(opens_at, gate.resume_at)
    if epoch ~= 0 and epoch == known_epoch and now >= closed_until then
        permits, first = take_portion(gate, all, mine)
        all = permits > 0 and survey(gate) or all
        portions = deal(gate, all)
    end
    for daemon, other in pairs(gate.claims) do
        if daemon ~= me and (is_new_pause or portions[daemon] and not other.woken) then
            other.woken = true
            wake(daemon, KEYS[2])
        end
    end
    redis.call('SET', KEYS[2], cmsgpack.pack(gate),
        'PX', milliseconds_until(math.max(last_expiry, gate.paid_at, gate.resume_at)))

    -- Time alone brings a waiting daemon slots when the fleet opens or another's lease runs out.
    local ask_again_at = closed_until > now and closed_until or all.first_expiry
    if portions[me] then
        ask_again_at = now
    end
    return {epoch, permits, first - now, math.max(0, gate.resume_at - now),
        gate.prober == me and 1 or 0, gate.passed and 1 or 0,
        limit > 0 and all.limit or 0, all.interval, all.held, all.queued,
        mine.wanted, mine.wanted > 0 and ask_again_at - now or -1}
end

local numbers = {}
for i = 5, #ARGV do
    numbers[i - 4] = tonumber(ARGV[i])
end
return ({renew = renew, claim = claim})[ARGV[1]](unpack(numbers))
