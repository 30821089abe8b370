-- Each check gets an empty map block of its own, at noon, so that what a mod remembers by position cannot reach it.
local arena = {ready = false}
local SIDE, number = 5, -1
local find_objects = core.get_objects_in_area

function arena.emerge()
	core.emerge_area(vector.new(-32, 0, -32), vector.new(47, 15, 47), function(_, _, remaining)
		arena.ready = remaining == 0
	end)
end

function arena.at(x, y, z)
	return vector.offset(arena.low, 8 + (x or 0), 4 + (y or 0), 8 + (z or 0))
end

function arena.objects()
	return find_objects(vector.subtract(arena.low, 0.5), vector.add(arena.high, 0.5))
end

function arena.find(names)
	return (core.find_nodes_in_area(arena.low, arena.high, names))
end

local function clear()
	local solid = {}
	for name in pairs(core.registered_nodes) do
		solid[#solid + 1] = name ~= "air" and name or nil
	end
	for _, pos in ipairs(arena.find(solid)) do
		if not pcall(core.remove_node, pos) then
			core.swap_node(pos, {name = "air"})
		end
	end
	for _, object in ipairs(arena.objects()) do
		pcall(object.remove, object)
	end
	core.forceload_free_block(arena.low, true)
end

function arena.next()
	if arena.low then
		clear()
	end
	number = (number + 1) % SIDE ^ 2
	arena.low = vector.new(number % SIDE * 16 - 32, 0, math.floor(number / SIDE) * 16 - 32)
	arena.high = vector.add(arena.low, 15)
	core.forceload_block(arena.low, true)
	core.set_timeofday(0.5)
end

return arena
