local CHANCES, NEXT = {sapling = 1, leaves = 0.3}, {}
for stage = 1, 7 do
	NEXT["farming:wheat_" .. stage] = "farming:wheat_" .. (stage == 7 and 8 or stage + 2)
end

minetest.register_node("compost:bin", {groups = {dig_immediate = 2}, on_rightclick = function(pos, _, _, stack)
	local meta = minetest.get_meta(pos)
	for group, chance in pairs(CHANCES) do
		if stack:get_definition().groups[group] and meta:get_int("level") ~= 5 then
			meta:set_int("level", meta:get_int("level") + (math.random() < chance and 1 or 0))
			meta:set_int("wait", 20)
			for _, water in ipairs(minetest.find_nodes_in_area(pos:subtract(1), pos:add(1), "default:water_source")) do
				meta:set_int("wait", pos:distance(water) == 1 and 10 or meta:get_int("wait"))
			end
			stack:take_item()
			return stack
		end
	end
end})
minetest.register_abm({nodenames = {"compost:bin"}, interval = 1, chance = 1, action = function(pos)
	local meta = minetest.get_meta(pos)
	if meta:get_int("level") == 5 then
		meta:set_int("wait", meta:get_int("wait") - 1)
		if meta:get_int("wait") == 0 then
			minetest.set_node(pos, {name = "compost:ready"})
		end
	end
end})
minetest.register_node("compost:ready", {
	groups = {dig_immediate = 2},
	drop = "compost:bin",
	after_destruct = function(pos) minetest.add_item(pos, "compost:fertiliser 2") end,
	on_rightclick = function(pos) minetest.set_node(pos, {name = "compost:bin"}) end,
})
minetest.register_craftitem("compost:fertiliser", {on_use = function(stack, _, pointed)
	local grown = pointed.type == "node" and NEXT[minetest.get_node(pointed.under).name]
	if grown then
		minetest.set_node(pointed.under, {name = grown})
		stack:take_item()
		return stack
	end
end})
