local FOOD = {["default:apple"] = {5, 16}, ["farming:bread"] = {8, 8}, ["flowers:mushroom_brown"] = {3}}

minetest.register_on_mods_loaded(function()
	for name, food in pairs(FOOD) do
		minetest.override_item(name, {
			stack_max = food[2],
			on_use = function(stack, user)
				user:set_hp(math.min(20, user:get_hp() + food[1]))
				stack:take_item()
				return stack
			end,
		})
	end
end)
