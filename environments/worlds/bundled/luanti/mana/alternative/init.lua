local function state(player)
	local meta = player:get_meta()
	local xp = meta:get_int("mana:xp")
	return meta, meta:get_int("mana:mana"), xp < 30 and 1 or xp < 90 and 2 or 3
end

local function clock() return minetest.get_us_time() / 1e6 end

local SPELLS = {
	mend = {8, function(user) return user:get_hp() < 20 end, function(user, _, _, level) user:set_hp(user:get_hp() + 2 * level + 2) end},
	ward = {10, function(_, _, _, level) return level > 1 end, function(_, meta) meta:set_float("ward", clock() + 20) end},
	bolt = {5, function(_, meta, target) return target and clock() > meta:get_float("bolt") end, function(user, meta, target)
		meta:set_float("bolt", clock() + 3)
		target:punch(user, 1, {full_punch_interval = 1, damage_groups = {fleshy = 4}})
	end},
}
for name, spell in pairs(SPELLS) do
	minetest.register_tool("mana:" .. name, {on_use = function(_, user, pointed)
		local meta, mana, level = state(user)
		if mana >= spell[1] and spell[2](user, meta, pointed.ref, level) then
			meta:set_int("mana:mana", mana - spell[1])
			meta:set_int("mana:xp", meta:get_int("mana:xp") + spell[1])
			spell[3](user, meta, pointed.ref, level)
		end
	end})
end

minetest.register_node("mana:altar", {})
minetest.register_abm({nodenames = {"mana:altar"}, interval = 1, chance = 1, action = function(pos)
	local sides = #minetest.find_nodes_in_area(pos:offset(-1, 0, 0), pos:offset(1, 0, 0), "default:obsidian")
		+ #minetest.find_nodes_in_area(pos:offset(0, 0, -1), pos:offset(0, 0, 1), "default:obsidian")
	local whole = sides == 4 and minetest.get_node(pos:offset(0, -1, 0)).name == "default:mese"
	for _, object in ipairs(whole and minetest.get_objects_inside_radius(pos, 4) or {}) do
		if object:is_player() then
			object:get_meta():set_float("blessed", clock() + 1.5)
		end
	end
end})

local next_at = 0
minetest.register_globalstep(function()
	if clock() >= next_at then
		next_at = math.floor(clock() / 2) * 2 + 2
		for _, player in ipairs(minetest.get_connected_players()) do
			local meta, mana, level = state(player)
			meta:set_int("mana:mana", math.min(level * 20, mana + (clock() < meta:get_float("blessed") and 3 or 1)))
		end
	end
end)

minetest.register_on_player_hpchange(function(player, change)
	local meta, mana = state(player)
	while change < 0 and mana > 1 and clock() < meta:get_float("ward") do
		change, mana = change + 1, mana - 2
	end
	meta:set_int("mana:mana", mana)
	return change
end, true)
minetest.register_on_joinplayer(function(player, seen)
	player:get_meta():set_int("mana:mana", seen and select(2, state(player)) or 20)
end)
minetest.register_on_dieplayer(function(player)
	local meta, _, level = state(player)
	for key, value in pairs({ward = 0, ["mana:mana"] = 0, ["mana:xp"] = 15 * level * (level - 1)}) do
		meta:set_int(key, value)
	end
end)
