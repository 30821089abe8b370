local GEM = "ruby:gem"

minetest.register_craftitem(GEM, {description = "Ruby", inventory_image = "default_diamond.png^[multiply:#e0284a"})
minetest.register_node("ruby:ore", {
	description = "Ruby Ore",
	tiles = {"default_stone.png^(default_mineral_diamond.png^[multiply:#e0284a)"},
	groups = {cracky = 1},
	drop = "ruby:gem 2",
})
minetest.register_node("ruby:block", {description = "Ruby Block", tiles = {"ruby_block.png"}, groups = {cracky = 1}})
minetest.register_ore({
	ore_type = "scatter", ore = "ruby:ore", wherein = "default:stone",
	clust_scarcity = 4096, clust_num_ores = 3, clust_size = 3, y_min = -31000, y_max = -256,
})
minetest.register_tool("ruby:pick", {
	description = "Ruby Pickaxe",
	inventory_image = "ruby_pick.png",
	tool_capabilities = {
		-- The engine divides a time by the levels that the tool has to spare.
		groupcaps = {cracky = {times = {2.4, 1.2, 0.75}, uses = 30, maxlevel = 3}},
		damage_groups = {fleshy = 5},
	},
})

minetest.register_craft({output = "ruby:block", recipe = {{GEM, GEM, GEM}, {GEM, GEM, GEM}, {GEM, GEM, GEM}}})
minetest.register_craft({output = "ruby:gem 9", recipe = {{"ruby:block"}}})
minetest.register_craft({output = "ruby:pick", recipe = {{GEM, GEM, GEM}, {"", "group:stick", ""}, {"", "group:stick", ""}}})
