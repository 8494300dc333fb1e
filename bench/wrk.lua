-- Arguments: the request; a request that is admitted; how many of those to send first.

local measured, opening, openings_left

function init(arguments)
	measured, opening, openings_left = arguments[1], arguments[2], tonumber(arguments[3])
	-- Without a function `request`, wrk formats one once, and runs no Lua for each.
	if openings_left == 0 then
		request, wrk.format = nil, function() return measured end
	end
end

function request()
	if openings_left > 0 then
		openings_left = openings_left - 1
		return opening
	end
	return measured
end

function done(summary, latency)
	local errors = summary.errors
	print(string.format(
		'{"replies": %d, "refusals": %d, "failures": %d, "bytes": %.0f, "elapsed_us": %d, "p99_us": %d}',
		summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout,
		summary.bytes, summary.duration, latency:percentile(99)))
end
