-- Takes units from an item's stock, within a limit for each user, and flags the item as sold out
-- when the last one goes. Redis runs a script whole, so no two buyers get the same unit.
--
--   KEYS[1]  the item's stock, an integer                          stock:42
--   then     optional: Rushgate's set of sold-out items            rushgate:soldout
--   then     with a limit: a hash of the units that each user has  rushgate:orders:42
--            and the set of users who have reached the limit       rushgate:bought:42
--   ARGV[1]  the item, as Rushgate sees it                         42
--   ARGV[2]  the units wanted (default 1)
--   ARGV[3]  with a limit: the user, as Rushgate sees it
--   ARGV[4]  and the most units that one user may have
--
-- Returns the units left after the sale. Nothing is sold with -1, when there are too few, nor with
-- -2, when the user would pass the limit. return_stock.lua undoes a sale.
--
-- Leave the sold-out set out where Rushgate follows the stock itself (redis.stock_key), and always
-- where each slot has its own: a flag closes them all. In a cluster the keys need one hash tag.
--
--   redis-cli --eval deduct_stock.lua stock:42 rushgate:soldout , 42
--   redis-cli --eval deduct_stock.lua stock:42 rushgate:orders:42 rushgate:bought:42 , 42 1 ann 2

local item, wanted, user, limit = ARGV[1], ARGV[2] or "1", ARGV[3], ARGV[4]
local flags = #KEYS % 2 == 0 and KEYS[2]
local orders, bought = KEYS[#KEYS - 1], KEYS[#KEYS]
local has_limit = #KEYS > 2

local function is_count(text)
	return text and #text <= 15 and text:match("^[1-9]%d*$")
end

if #KEYS < 1 or #KEYS > 4 or not item then
	return redis.error_reply("ERR give one to four keys, the stock first, and the item")
end
if not is_count(wanted) then
	return redis.error_reply("ERR the units wanted must be a whole number above zero")
end
if (has_limit or limit) and not (has_limit and user ~= "" and is_count(limit)) then
	return redis.error_reply("ERR a limit takes two more keys, a user and a number above zero")
end

-- An unknown item is not flagged: clients choose item names, and could fill the set with them.
local stock = redis.call("GET", KEYS[1])
if not stock then
	return -1
end
if stock ~= "0" and not stock:match("^-?[1-9]%d*$") then
	return redis.error_reply("ERR " .. KEYS[1] .. " does not hold a whole number")
end
local left = tonumber(stock) - tonumber(wanted)

-- A script that fails is not undone, so each key is tried before any stock is taken.
if has_limit then
	local held = tonumber(redis.call("HGET", orders, user) or 0)
	redis.call("SCARD", bought)
	if held + tonumber(wanted) > tonumber(limit) then
		if held >= tonumber(limit) then
			redis.call("SADD", bought, user)
		end
		return -2
	end
end
if flags and (left == 0 or tonumber(stock) <= 0) then
	redis.call("SADD", flags, item)
end
if left < 0 then
	return -1
end
if has_limit and redis.call("HINCRBY", orders, user, wanted) == tonumber(limit) then
	redis.call("SADD", bought, user)
end
return redis.call("DECRBY", KEYS[1], wanted)
