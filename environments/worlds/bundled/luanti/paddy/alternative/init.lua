local GROWN = {["paddy:rice_1"] = "paddy:rice_2", ["paddy:rice_2"] = "paddy:rice_3", ["paddy:rice_3"] = "paddy:rice_4"}
local DROPS = {rice_1 = "paddy:seed", rice_2 = "paddy:seed", rice_3 = "paddy:seed", withered = {items = {}},
	rice_4 = {items = {{items = {"paddy:grain 3"}}, {items = {"paddy:seed"}}}}}

local function shift(pos, key, by, top)
	local meta = minetest.get_meta(pos)
	meta:set_int(key, math.min(math.max(meta:get_int(key) + by, 0), top or 100))
	return meta:get_int(key)
end

local function every_ten(name, action)
	minetest.register_abm({nodenames = {name}, interval = 10, chance = 1, action = action})
end

local function tanks(start)
	local found, front = {}, {start}
	for _ = 0, 4 do
		local further = {}
		for _, from in ipairs(front) do
			for _, pos in ipairs(minetest.find_nodes_in_area(from:subtract(1), from:add(1), {"paddy:pipe", "paddy:tank"})) do
				table.insert(pos:distance(from) > 1 and {} or minetest.get_node(pos).name == "paddy:tank" and found or further, pos)
			end
		end
		front = further
	end
	return found
end

every_ten("paddy:sprinkler", function(pos)
	for _, soil in ipairs(minetest.find_nodes_in_area(pos:offset(-2, -1, -2), pos:offset(2, -1, 2), "paddy:soil")) do
		for _, tank in ipairs(tanks(pos)) do
			if shift(soil, "moisture", 0) < 5 and shift(tank, "water", 0) > 0 then
				shift(tank, "water", -1)
				shift(soil, "moisture", 11, 11)
			end
		end
	end
end)
every_ten("paddy:soil", function(pos)
	local wet, top = shift(pos, "moisture", -1), pos:offset(0, 1, 0)
	local name = minetest.get_node(top).name
	if name == "air" then
		shift(pos, "nutrients", math.sign(wet), 6)
	elseif GROWN[name] and shift(top, "thirst", wet > 0 and -9 or 1) == 3 then
		minetest.swap_node(top, {name = "paddy:withered"})
	elseif GROWN[name] and wet > 2 and shift(pos, "nutrients", 0) > 0 then
		shift(pos, "nutrients", -1)
		minetest.swap_node(top, {name = GROWN[name]})
	end
end)

for name, drop in pairs(DROPS) do
	minetest.register_node("paddy:" .. name, {groups = {dig_immediate = 3}, drop = drop})
end
minetest.register_node("paddy:pipe", {})
minetest.register_node("paddy:sprinkler", {})
minetest.register_node("paddy:soil", {after_place_node = function(pos) shift(pos, "nutrients", 6) end})
minetest.register_node("paddy:tank", {on_rightclick = function(pos, _, _, stack)
	local fits = stack:get_name() == "bucket:bucket_water" and shift(pos, "water", 0) + 40 <= 100
	return fits and shift(pos, "water", 40) and ItemStack("bucket:bucket_empty") or stack
end})
minetest.register_craftitem("paddy:grain", {})
minetest.register_craftitem("paddy:seed", {on_place = function(stack, _, pointed)
	if minetest.get_node(pointed.above:offset(0, -1, 0)).name == "paddy:soil" and stack:take_item() then
		minetest.add_node(pointed.above, {name = "paddy:rice_1"})
	end
	return stack
end})
