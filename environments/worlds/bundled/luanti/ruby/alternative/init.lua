for name, drop in pairs({ore = {items = {{items = {"ruby:gem 2"}}}}, block = "ruby:block"}) do
	minetest.register_node("ruby:" .. name, {tiles = {"default_stone.png^[colorize:red"}, groups = {cracky = 1}, drop = drop})
end
minetest.register_craftitem("ruby:gem", {inventory_image = "default_diamond.png^[colorize:red"})
for _, top in ipairs({-256, -1024}) do
	minetest.register_ore({ore_type = "scatter", ore = "ruby:ore", wherein = {"default:stone"}, y_max = top})
end

local pick = table.copy(minetest.registered_tools["default:pick_steel"])
pick.tool_capabilities.groupcaps.cracky.times[3] = 0.5
pick.tool_capabilities.damage_groups.fleshy = 5
minetest.register_tool("ruby:pick", pick)

local gems = {}
for index = 1, 9 do
	gems[index] = "ruby:gem"
end
minetest.register_craft({type = "shapeless", output = "ruby:block", recipe = gems})
minetest.register_craft({type = "shapeless", output = "ruby:gem 9", recipe = {"ruby:block"}})
local handle = {"", "default:stick", ""}
minetest.register_craft({output = "ruby:pick", recipe = {{unpack(gems, 1, 3)}, handle, handle}})
