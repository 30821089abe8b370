local FULL, FERTILISER = 5, "compost:fertiliser 2"
local SIDES = {{1, 0, 0}, {-1, 0, 0}, {0, 1, 0}, {0, -1, 0}, {0, 0, 1}, {0, 0, -1}}

local function is_wet(pos)
	for _, side in ipairs(SIDES) do
		if minetest.get_node(vector.offset(pos, unpack(side))).name:find("water_source") then
			return true
		end
	end
end

local function fill(pos, _, _, stack)
	local meta, sapling = minetest.get_meta(pos), minetest.get_item_group(stack:get_name(), "sapling") > 0
	if meta:get_int("level") < FULL and (sapling or minetest.get_item_group(stack:get_name(), "leaves") > 0) then
		stack:take_item()
		if sapling or math.random() < 0.3 then
			meta:set_int("level", meta:get_int("level") + 1)
		end
		if meta:get_int("level") == FULL then
			minetest.get_node_timer(pos):start(is_wet(pos) and 10 or 20)
		end
	end
	return stack
end

minetest.register_node("compost:bin", {
	description = "Compost Bin",
	tiles = {"default_wood.png"},
	groups = {oddly_breakable_by_hand = 2},
	on_rightclick = fill,
	on_timer = function(pos)
		minetest.swap_node(pos, {name = "compost:ready"})
	end,
})
minetest.register_node("compost:ready", {
	tiles = {"default_dirt.png", "default_wood.png"},
	groups = {oddly_breakable_by_hand = 2, not_in_creative_inventory = 1},
	drop = {items = {{items = {"compost:bin", FERTILISER}}}},
	on_rightclick = function(pos)
		minetest.set_node(pos, {name = "compost:bin"})
		minetest.add_item(vector.offset(pos, 0, 1, 0), FERTILISER)
	end,
})
minetest.register_craftitem("compost:fertiliser", {
	description = "Fertiliser",
	inventory_image = "default_clay_lump.png^[multiply:#753",
	on_use = function(stack, _, pointed)
		local stage = pointed.under and tonumber(minetest.get_node(pointed.under).name:match("^farming:wheat_([1-7])$"))
		if stage then
			minetest.swap_node(pointed.under, {name = "farming:wheat_" .. math.min(stage + 2, 8)})
			stack:take_item()
		end
		return stack
	end,
})
