local nodes = minetest.registered_nodes
nodes["default:gravel"].drop.items[1].rarity = 4
nodes["default:leaves"].drop.items[1].rarity = 5
minetest.override_item("default:stone_with_coal", {drop = {items = {{items = {"default:coal_lump", "default:coal_lump"}}}}})
minetest.override_item("default:clay", {drop = {items = {{items = {"default:clay_lump 6"}}}}})
