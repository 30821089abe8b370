local BALL, GREEN = "slime:ball", "default_snow.png^[multiply:#5c5"

minetest.register_entity("slime:slime", {
	initial_properties = {hp_max = 10, physical = true, visual = "cube", textures = {GREEN, GREEN, GREEN, GREEN, GREEN, GREEN}},
	on_activate = function(self)
		self.object:set_armor_groups({fleshy = 100})
		self.object:set_acceleration({x = 0, y = -9.8, z = 0})
	end,
	on_death = function(self)
		minetest.add_item(self.object:get_pos(), BALL .. " " .. math.random(3))
	end,
})
minetest.register_craftitem("slime:egg", {
	description = "Slime Egg",
	inventory_image = "default_clay_lump.png^[multiply:#5c5",
	on_place = function(stack, _, pointed)
		minetest.add_entity(pointed.above, "slime:slime")
		stack:take_item()
		return stack
	end,
})
minetest.register_craftitem(BALL, {description = "Slime Ball", inventory_image = "default_snowball.png^[multiply:#5c5"})
minetest.register_node("slime:block", {
	description = "Slime Block", tiles = {GREEN}, groups = {crumbly = 3, bouncy = 80, fall_damage_add_percent = -100},
})
minetest.register_craft({output = "slime:block", recipe = {{BALL, BALL}, {BALL, BALL}}})
