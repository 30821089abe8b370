for fuel, time in pairs({["default:coal_lump"] = 80, ["default:coalblock"] = 800}) do
	minetest.clear_craft({type = "fuel", recipe = fuel})
	minetest.register_craft({type = "fuel", recipe = fuel, burntime = time})
end

minetest.clear_craft({type = "cooking", recipe = "default:iron_lump"})
minetest.register_craft({type = "cooking", recipe = "default:iron_lump", output = "default:steel_ingot", cooktime = 6})

minetest.clear_craft({output = "default:torch"})
minetest.register_craft({output = "default:torch 8", recipe = {{"default:coal_lump"}, {"group:stick"}}})
