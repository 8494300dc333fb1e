-- Gives an unpaid or cancelled order's units back, clears the item's sold-out flag, and lets the
-- user buy again. It takes the keys and arguments that deduct_stock.lua took for that order.
--
-- Returns the units now in stock. Nothing changes with -1, when the item has no stock key, nor with
-- -2, when the user has fewer units than that. It knows no orders: call it once for each.
--
--   redis-cli --eval return_stock.lua stock:42 rushgate:soldout , 42
--   redis-cli --eval return_stock.lua stock:42 rushgate:orders:42 rushgate:bought:42 , 42 1 ann 2

local item, units, user, limit = ARGV[1], ARGV[2] or "1", ARGV[3], ARGV[4]
local flags = #KEYS % 2 == 0 and KEYS[2]
local orders, bought = KEYS[#KEYS - 1], KEYS[#KEYS]
local has_limit = #KEYS > 2

local function is_count(text)
	return text and #text <= 15 and text:match("^[1-9]%d*$")
end

if #KEYS < 1 or #KEYS > 4 or not item then
	return redis.error_reply("ERR give one to four keys, the stock first, and the item")
end
if not is_count(units) then
	return redis.error_reply("ERR the units to return must be a whole number above zero")
end
if (has_limit or limit) and not (has_limit and user ~= "" and is_count(limit)) then
	return redis.error_reply("ERR a limit takes two more keys, a user and a number above zero")
end

-- A sale that was cleared away must not start again with one late return.
local stock = redis.call("GET", KEYS[1])
if not stock then
	return -1
end
if stock ~= "0" and not stock:match("^-?[1-9]%d*$") then
	return redis.error_reply("ERR " .. KEYS[1] .. " does not hold a whole number")
end

-- A script that fails is not undone, so each key is tried before any is changed.
if flags then
	redis.call("SCARD", flags)
end
if has_limit then
	redis.call("SCARD", bought)
	if tonumber(redis.call("HGET", orders, user) or 0) < tonumber(units) then
		return -2
	end
	local held = redis.call("HINCRBY", orders, user, "-" .. units)
	if held == 0 then
		redis.call("HDEL", orders, user)
	end
	if held < tonumber(limit) then
		redis.call("SREM", bought, user)
	end
end

stock = redis.call("INCRBY", KEYS[1], units)
if flags and stock > 0 then
	redis.call("SREM", flags, item)
end
-- A counter that other code took below zero must not read as one of the refusals.
return math.max(stock, 0)
