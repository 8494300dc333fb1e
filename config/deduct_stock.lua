-- Takes units from an item's stock, and flags the item as sold out when the last one goes.
-- Redis runs a script whole, so no two buyers get the same unit.
--
--   KEYS[1]  the item's stock, an integer     stock:42
--   KEYS[2]  Rushgate's set of sold-out items rushgate:soldout
--   ARGV[1]  the item, as Rushgate sees it    42
--   ARGV[2]  the units wanted (default 1)
--
-- Returns the units left after the sale, or -1 if there were too few and nothing was sold.
--
--   redis-cli --eval deduct_stock.lua stock:42 rushgate:soldout , 42

local item, wanted = ARGV[1], ARGV[2] or "1"
if #KEYS ~= 2 or not item then
	return redis.error_reply("ERR give two keys, the stock and the sold-out set, and the item")
end
if not wanted:match("^[1-9]%d*$") then
	return redis.error_reply("ERR the units wanted must be a whole number above zero")
end

-- An unknown item is not flagged: clients choose item names, and could fill the set with them.
local stock = redis.call("GET", KEYS[1])
if not stock then
	return -1
end
if not stock:match("^-?%d+$") then
	return redis.error_reply("ERR " .. KEYS[1] .. " does not hold a whole number")
end

-- The flag goes first. A script that fails is not undone, and must not have taken stock by then.
if tonumber(stock) <= 0 or tonumber(stock) == tonumber(wanted) then
	redis.call("SADD", KEYS[2], item)
end
if tonumber(stock) < tonumber(wanted) then
	return -1
end
return redis.call("DECRBY", KEYS[1], wanted)
