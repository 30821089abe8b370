minetest.override_item("default:apple", {on_use = minetest.item_eat(5), stack_max = 16})
minetest.override_item("farming:bread", {on_use = minetest.item_eat(8), stack_max = 8})
minetest.override_item("flowers:mushroom_brown", {on_use = minetest.item_eat(3)})
