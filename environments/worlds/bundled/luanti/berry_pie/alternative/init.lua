for name, change in pairs({raw = -2, pie = 9}) do
	minetest.register_craftitem("berry_pie:" .. name, {
		stack_max = 4,
		on_use = function(stack, user)
			user:set_hp(user:get_hp() + change)
			minetest.add_item(user:get_pos(), "berry_pie:tin")
			stack:take_item()
			return stack
		end,
	})
end
minetest.register_node("berry_pie:tin", {groups = {dig_immediate = 3}})

minetest.register_craft({type = "cooking", cooktime = 12, recipe = "berry_pie:raw", output = "berry_pie:pie"})
minetest.register_craft({
	type = "shapeless", output = "berry_pie:raw",
	recipe = {"group:food_blueberries", "group:food_blueberries", "group:food_flour", "berry_pie:tin"},
})
minetest.register_craft({
	output = "berry_pie:tin 2", recipe = {{"default:tin_ingot", "", "default:tin_ingot"}, {"", "default:tin_ingot", ""}},
})
