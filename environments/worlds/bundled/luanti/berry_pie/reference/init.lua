local TIN, INGOT = "berry_pie:tin", "default:tin_ingot"

minetest.register_craftitem(TIN, {description = "Pie Tin", inventory_image = "berry_pie_pie.png^[colorize:#bbb:255"})
minetest.register_craftitem("berry_pie:raw", {
	description = "Raw Blueberry Pie",
	inventory_image = "berry_pie_pie.png^[brighten",
	on_use = minetest.item_eat(-2, TIN),
})
minetest.register_craftitem("berry_pie:pie", {
	description = "Blueberry Pie",
	inventory_image = "berry_pie_pie.png",
	stack_max = 4,
	on_use = minetest.item_eat(9, TIN),
})

minetest.register_craft({output = "berry_pie:tin 2", recipe = {{INGOT, "", INGOT}, {"", INGOT, ""}}})
minetest.register_craft({
	output = "berry_pie:raw",
	type = "shapeless", recipe = {TIN, "farming:flour", "default:blueberries", "default:blueberries"},
})
minetest.register_craft({type = "cooking", output = "berry_pie:pie", recipe = "berry_pie:raw", cooktime = 12})
