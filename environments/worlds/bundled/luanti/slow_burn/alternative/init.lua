-- Of two recipes with the same input, the later one wins.
for _, recipe in ipairs({
	{type = "fuel", recipe = "default:coal_lump", burntime = 80},
	{type = "fuel", recipe = "default:coalblock", burntime = 800},
	{type = "cooking", recipe = "default:iron_lump", output = "default:steel_ingot", cooktime = 6},
	{output = "default:torch 8", recipe = {{"default:coal_lump"}, {"group:stick"}}},
}) do
	minetest.register_craft(recipe)
end
