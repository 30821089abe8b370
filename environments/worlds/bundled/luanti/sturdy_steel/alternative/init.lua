minetest.override_item("default:pick_steel", {tool_capabilities = {
	full_punch_interval = 1, max_drop_level = 1, damage_groups = {fleshy = 4},
	punch_attack_uses = 120,
	groupcaps = {cracky = {times = {4, 1.6, 0.8}, uses = 40, maxlevel = 2}},
}})
minetest.override_item("default:axe_steel", {tool_capabilities = {
	full_punch_interval = 1, max_drop_level = 1, damage_groups = {fleshy = 4},
	punch_attack_uses = 60,
	groupcaps = {choppy = {times = {1.25, 0.7, 0.5}, uses = 20, maxlevel = 2}},
}})
minetest.override_item("default:sword_steel", {tool_capabilities = {
	full_punch_interval = 0.6, max_drop_level = 1, damage_groups = {fleshy = 8},
	punch_attack_uses = 90,
	groupcaps = {snappy = {times = {2.5, 1.2, 0.35}, uses = 30, maxlevel = 2}},
}})
