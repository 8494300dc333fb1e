-- One box's round of leasing: see common/leasing.h, and round.c for the arguments and the answer.
--
-- A pot pools its members' even shares. Its level is all that they have not reported spent, and no
-- more than that is ever reserved for them. A box that is not a member keeps its share to itself.
-- Times are milliseconds by Redis's clock, which may step back at a failover.

local ROSTER_MS, BUSY_MS = 2000, 2000
local SLACK_MS = 200 -- of a limit's rate, beyond its burst: tokens are out on lease for a while
local DEMAND_MS = 250 -- in which past demand fades to 1/e
-- Then demand is forgotten: after a client's retry, and in time to split a closing pot evenly.
local IDLE_MS = 1200
local EVEN_PART = 0.1 -- of a pot, so that an idle box has tokens for its first requests

local roster_key, busy_key = KEYS[1], KEYS[2]
local box = ARGV[1]
local least_boxes, known_boxes = tonumber(ARGV[2]), tonumber(ARGV[3])
local most_pots, lease_ms = tonumber(ARGV[4]), tonumber(ARGV[5])
local clock = redis.call("TIME")
local now = clock[1] * 1000 + clock[2] / 1000

-- Both sets score a member with the time of its end. Returns whether it was there.
local function keep_in(key, member, life_ms)
	local ends = tonumber(redis.call("ZSCORE", key, member))
	if not ends or ends < now + life_ms * 0.75 then
		redis.call("ZADD", key, now + life_ms, member)
		redis.call("PEXPIRE", key, life_ms)
	end
	return ends ~= nil
end

local function sweep(key, life_ms)
	redis.call("ZREMRANGEBYSCORE", key, "-inf", now)
	redis.call("ZREMRANGEBYSCORE", key, now + life_ms + 1, "+inf")
end

sweep(roster_key, ROSTER_MS)
sweep(busy_key, BUSY_MS)
local was_listed = keep_in(roster_key, box, ROSTER_MS)
local boxes = math.max(redis.call("ZCARD", roster_key), was_listed and least_boxes or known_boxes)

local function even_share(size)
	return math.max(math.floor(size / boxes), 1)
end

local function load(key)
	local text = redis.call("GET", key)
	if not text then
		return nil
	end
	local level, time, share, absent, rest = text:match("^(%S+) (%S+) (%S+) (%S+)(.*)")
	local pot = {level = tonumber(level), time = tonumber(time), share = tonumber(share),
		absent = tonumber(absent), members = {}}
	for name, reserved, demand, seen, asked in rest:gmatch(("(%S+) "):rep(4) .. "(%S+)") do
		pot.members[name] = {reserved = tonumber(reserved), demand = tonumber(demand),
			seen = math.min(tonumber(seen), now), asked = math.min(tonumber(asked), now)}
	end
	return pot
end

local function save(key, pot, life_ms)
	local parts = {string.format("%.6f %.3f %d %d", pot.level, pot.time, pot.share, pot.absent)}
	for name, member in pairs(pot.members) do
		parts[#parts + 1] = string.format("%s %.6f %.6f %.3f %.3f", name, member.reserved,
			member.demand, member.seen, member.asked)
	end
	redis.call("SET", key, table.concat(parts, " "), "PX", string.format("%d", life_ms + 1))
end

-- It starts with what the even shares leave over, which is a debt if there are too few to go round.
local function new_pot(size, time)
	local share = even_share(size)
	return {level = size - boxes * share, time = time, share = share, absent = boxes, members = {}}
end

local function join(pot, brought)
	pot.level = pot.level + brought
	pot.members[box] = {reserved = 0, demand = 0, seen = now, asked = 0}
end

-- A limit's pot. Its time is that of its last refill.
local function update_limit(pot, report)
	pot = pot or new_pot(report.size, now)
	local share_per_ms = 1 / (report.period_ms * boxes)
	local members = 0
	for name, member in pairs(pot.members) do
		if now - member.seen > lease_ms or (name == box and not report.is_leased) then
			-- It kept its lease, and has been earning its own share since.
			pot.level = pot.level - member.reserved -
				math.max(pot.time - member.seen, 0) * share_per_ms
			pot.members[name] = nil
		else
			members = members + 1
		end
	end
	pot.level = pot.level + math.max(now - pot.time, 0) * share_per_ms * math.min(members, boxes)
	pot.time = now

	local charge = report.spent
	if not pot.members[box] then
		join(pot, report.held)
		members, charge = members + 1, 0
		report.spent = math.min(report.spent, even_share(report.size))
	end
	local outside = math.max(boxes - members, 0) * even_share(report.size)
	local most = math.max(report.size - outside, members) + SLACK_MS / report.period_ms
	pot.level = math.min(pot.level, most) - charge
	return pot, math.min(report.size * report.period_ms + 10000, 1e11)
end

-- A stock window's pot. Its time is that of its end, and a lease holds until then.
local function update_window(pot, report)
	if not pot or pot.time <= now then
		if report.is_leased or report.left_ms == 0 then
			return nil
		end
		pot = new_pot(report.size, now + report.left_ms)
	end
	pot.time = math.min(pot.time, now + report.period_ms)

	-- A lease from the window before says nothing about this one.
	if not pot.members[box] and report.is_leased then
		report.spent = 0
	end
	-- Before this answer arrives, the box may open a window of its own.
	if report.left_ms == 0 or (report.is_leased and not pot.members[box]) then
		report.held = pot.share
	end
	if not pot.members[box] then
		join(pot, pot.absent > 0 and pot.share or 0)
		pot.absent = math.max(pot.absent - 1, 0)
	end
	pot.level = pot.level - report.spent
	return pot, pot.time - now
end

local function faded(member)
	if now - member.asked > IDLE_MS then
		return 0
	end
	return member.demand * math.exp((member.seen - now) / DEMAND_MS)
end

-- Roughly in proportion to demand, as far as the others' reservations allow.
local function grant(pot, report)
	local own = pot.members[box]
	local asked = report.spent + report.refused
	own.demand, own.seen, own.reserved = faded(own) + asked, now, 0
	own.asked = asked > 0 and now or own.asked

	local free, demand, members = pot.level, 0, 0
	for _, member in pairs(pot.members) do
		free, demand, members = free - member.reserved, demand + faded(member), members + 1
	end
	local part = demand > 0 and EVEN_PART / members + (1 - EVEN_PART) * own.demand / demand
		or 1 / members
	local round = own.demand > 0 and math.ceil or math.floor
	local tokens = math.max(math.min(round(pot.level * part), math.floor(free + 1e-5)), 0)

	-- Until it has heard of a smaller lease, it may spend the one that it has.
	own.reserved = math.max(tokens, report.held)
	return tokens
end

local function read_report(text)
	local words = {}
	for word in text:gmatch("%S+") do
		words[#words + 1] = tonumber(word) or word
	end
	return {name = words[1], is_window = words[2] == 1, period_ms = words[3], size = words[4],
		held = words[5], left_ms = words[6], spent = words[7], refused = words[8],
		is_leased = words[9] == 1, wants_pot = words[10] == 1}
end

local busy, busy_count = {}, 0
for _, name in ipairs(redis.call("ZRANGE", busy_key, 0, most_pots - 1)) do
	busy[name], busy_count = "-1 0", busy_count + 1
end

local function serve(key, report)
	if not busy[report.name] and not (report.wants_pot and busy_count < most_pots) then
		return
	end
	local pot, life_ms = (report.is_window and update_window or update_limit)(load(key), report)
	if not pot then
		return
	end
	busy_count = busy_count + (busy[report.name] and 0 or 1)
	busy[report.name] = string.format("%d %.3f", grant(pot, report), pot.time - now)
	save(key, pot, life_ms)

	local needs_half_a_share = report.is_window or
		pot.members[box].demand / DEMAND_MS > 0.5 / (report.period_ms * boxes)
	if report.wants_pot or (report.spent > 0 and needs_half_a_share) then
		keep_in(busy_key, report.name, BUSY_MS)
	end
end

for i = 3, #KEYS do
	serve(KEYS[i], read_report(ARGV[i + 3]))
end

local lines = {string.format("%d %d", boxes, was_listed and 1 or 0)}
for name, lease in pairs(busy) do
	lines[#lines + 1] = name .. " " .. lease
end
return table.concat(lines, "\n")
