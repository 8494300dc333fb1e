-- Sold-out items and token buckets for nginx-lua.conf. One worker, so nothing is locked.

local sold_out, buckets = ngx.shared.sold_out, ngx.shared.buckets
local admit = {}

function admit.load_sold_out(path)
	for item in io.lines(path) do
		assert(sold_out:safe_set(item, true))
	end
end

local function refuse(status, body)
	ngx.status = status
	ngx.header.content_length = #body
	ngx.print(body)
	return ngx.exit(ngx.HTTP_OK)
end

-- A bucket is stored as the time at which it will be full again. This gives that time after one
-- more token is taken, or nothing if the bucket has none.
local function after_taking(key, limit, now)
	local full_at = math.max(buckets:get(key) or now, now)
	if full_at - now <= (limit.burst - 1) / limit.per_second then
		return full_at + 1 / limit.per_second
	end
end

local function route(name, by_address, by_item)
	return function()
		local item = ngx.var.arg_sku or ""
		if sold_out:get(item) then
			return refuse(410, '{"error":"sold_out"}')
		end
		local now = ngx.now()
		local address_key = name .. "@" .. ngx.var.binary_remote_addr
		local item_key = name .. "#" .. item
		local address_full_at = after_taking(address_key, by_address, now)
		local item_full_at = after_taking(item_key, by_item, now)
		if not (address_full_at and item_full_at) then
			return refuse(429, '{"error":"rate_limited"}')
		end
		buckets:set(address_key, address_full_at)
		buckets:set(item_key, item_full_at)
	end
end

local generous = { per_second = 1e6, burst = 1e6 }
admit.buy = route("buy", { per_second = 10, burst = 10 }, { per_second = 1 / 3600, burst = 1 })
admit.bag = route("bag", generous, generous)

return admit
