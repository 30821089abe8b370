local function sometimes(name, prize, rarity)
	minetest.override_item(name, {drop = {max_items = 1, items = {{items = {prize}, rarity = rarity}, {items = {name}}}}})
end

sometimes("default:gravel", "default:flint", 4)
sometimes("default:leaves", "default:sapling", 5)
minetest.override_item("default:stone_with_coal", {drop = "default:coal_lump 2"})
minetest.override_item("default:clay", {drop = "default:clay_lump 6"})
