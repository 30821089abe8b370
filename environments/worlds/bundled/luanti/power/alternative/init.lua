local parts, elapsed = {}, 0

for _, kind in ipairs({"cable", "generator", "battery", "lamp", "lamp_on", "grinder"}) do
	minetest.register_node("power:" .. kind, {
		groups = {cracky = 2},
		on_construct = function(pos)
			local meta = minetest.get_meta(pos)
			parts[pos:to_string()] = {pos = pos, kind = kind:match("%l+"), meta = meta, time = 0}
			for _, list in ipairs({"fuel", "src", "dst"}) do
				meta:get_inventory():set_size(list, 1)
			end
		end,
		on_destruct = function(pos) parts[pos:to_string()] = nil end,
	})
end

local function gather(part, unvisited, grid)
	unvisited[part.pos:to_string()], grid[#grid + 1] = nil, part
	for _, other in pairs(parts) do
		if unvisited[other.pos:to_string()] and part.pos:distance(other.pos) == 1 then
			gather(other, unvisited, grid)
		end
	end
	return grid
end

local PHASES = {
	{"battery", function(part, units) return units + part.meta:get_int("charge") end},
	{"generator", function(part, units, inventory)
		if part.time < 1 then
			part.time = minetest.get_craft_result({method = "fuel", width = 1, items = {inventory:get_stack("fuel", 1)}}).time
			inventory:remove_item("fuel", part.time > 0 and inventory:get_stack("fuel", 1):get_name() or "")
		end
		part.time = part.time - 1
		return units + (part.time >= 0 and 10 or 0)
	end},
	{"lamp", function(part, units)
		minetest.swap_node(part.pos, {name = units < 2 and "power:lamp" or "power:lamp_on"})
		return units < 2 and units or units - 2
	end},
	{"grinder", function(part, units, inventory)
		if units < 6 or inventory:get_stack("src", 1):get_name() ~= "default:cobble" then
			return units
		end
		part.time = part.time + 1
		if part.time % 4 == 0 and inventory:remove_item("src", "default:cobble") then
			inventory:add_item("dst", "default:gravel")
		end
		return units - 6
	end},
	{"battery", function(part, units)
		part.meta:set_int("charge", math.min(100, units))
		return math.max(0, units - 100)
	end},
}

minetest.register_globalstep(function(dtime)
	elapsed = elapsed + dtime
	local unvisited = {}
	for key, part in pairs(elapsed >= 1 and parts or {}) do
		unvisited[key] = part
	end
	elapsed = elapsed % 1
	while next(unvisited) do
		local grid, units = gather(select(2, next(unvisited)), unvisited, {}), 0
		for _, phase in ipairs(PHASES) do
			for _, part in ipairs(grid) do
				units = part.kind == phase[1] and phase[2](part, units, part.meta:get_inventory()) or units
			end
		end
	end
end)
