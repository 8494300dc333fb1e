-- The few commands of Redis that a round of leasing uses, on a clock that the test sets: NOW_US.
local values, ends_ms, commands = {}, {}, {}

local function sorted_set(key)
	values[key] = values[key] or {}
	return values[key]
end

local function members(key)
	local set, list = sorted_set(key), {}
	for member in pairs(set) do
		list[#list + 1] = member
	end
	table.sort(list, function(a, b) return set[a] < set[b] or (set[a] == set[b] and a < b) end)
	return list
end

local function bound(score)
	return ({["-inf"] = -math.huge, ["+inf"] = math.huge})[score] or score
end

function commands.TIME()
	return {string.format("%d", NOW_US / 1e6), string.format("%d", NOW_US % 1e6)}
end

function commands.GET(key)
	return values[key] or false
end

function commands.PEXPIRE(key, life_ms)
	assert(tonumber(life_ms) >= 1)
	ends_ms[key] = NOW_US / 1000 + life_ms
end

function commands.SET(key, value, option, life_ms)
	assert(option == "PX")
	values[key] = value
	commands.PEXPIRE(key, life_ms)
end

function commands.ZADD(key, score, member)
	sorted_set(key)[member] = score
end

function commands.ZSCORE(key, member)
	return sorted_set(key)[member] or false
end

function commands.ZCARD(key)
	return #members(key)
end

function commands.ZRANGE(key, first, last)
	local list = members(key)
	return {unpack(list, first + 1, math.min(last + 1, #list))}
end

function commands.ZREMRANGEBYSCORE(key, least, most)
	for member, score in pairs(sorted_set(key)) do
		if score >= bound(least) and score <= bound(most) then
			values[key][member] = nil
		end
	end
end

redis = {}

function redis.call(name, key, ...)
	if key and ends_ms[key] and ends_ms[key] < NOW_US / 1000 then
		values[key], ends_ms[key] = nil, nil
	end
	return commands[name](key, ...)
end

local function copy(value)
	if type(value) ~= "table" then
		return value
	end
	local twin = {}
	for key, part in pairs(value) do
		twin[key] = copy(part)
	end
	return twin
end

local replica

function replicate()
	replica = copy({values, ends_ms})
end

function fail_over()
	values, ends_ms = unpack(replica)
end
