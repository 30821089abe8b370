local function register(state, other, light, texture)
	minetest.register_node("lantern:" .. state, {
		description = "Copper Lantern",
		tiles = {texture},
		paramtype = "light",
		paramtype2 = "facedir",
		light_source = light,
		groups = {oddly_breakable_by_hand = 2, not_in_creative_inventory = state == "on" and 1 or nil},
		drop = "lantern:off",
		on_rightclick = function(pos, node)
			minetest.swap_node(pos, {name = "lantern:" .. other, param2 = node.param2})
		end,
	})
end

register("off", "on", 0, "lantern_on.png^[multiply:#777")
register("on", "off", 12, "lantern_on.png")
minetest.register_craft({
	output = "lantern:off", recipe = {{"default:copper_ingot"}, {"default:torch"}, {"default:copper_ingot"}},
})
