-- math.random is seeded anew for each check, and a check can fix what it returns.
local seed = ...
local random, randomseed, floor = math.random, math.randomseed, math.floor
local dice, fixed = {fair = random}, false

function math.random(low, high)
	local draw = fixed or random()
	if low == nil then
		return draw
	elseif high == nil then
		low, high = 1, low
	end
	return floor(draw * (high - low + 1)) + low
end

function dice.rig(draw)
	fixed = draw
end

function dice.reset()
	fixed = false
	randomseed(seed)
end

dice.reset()
return dice
