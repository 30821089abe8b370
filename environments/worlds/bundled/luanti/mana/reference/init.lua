local LEVELS = {0, 30, 90}
local now, since, ward_ends, bolt_ready = 0, 0, {}, {}

local function have(player, what)
	return player:get_meta():get_int("mana:" .. what)
end

local function set(player, what, value)
	player:get_meta():set_int("mana:" .. what, value)
end

local function level(player)
	local xp = have(player, "xp")
	return xp >= LEVELS[3] and 3 or xp >= LEVELS[2] and 2 or 1
end

local function works(pos)
	for _, side in ipairs({{1, 0}, {-1, 0}, {0, 1}, {0, -1}}) do
		if minetest.get_node(vector.offset(pos, side[1], 0, side[2])).name ~= "default:obsidian" then
			return false
		end
	end
	return minetest.get_node(vector.offset(pos, 0, -1, 0)).name == "default:mese"
end

local function rate(pos)
	for _, altar in ipairs(minetest.find_nodes_in_area(vector.subtract(pos, 4), vector.add(pos, 4), "mana:altar")) do
		if vector.distance(pos, altar) <= 4 and works(altar) then
			return 3
		end
	end
	return 1
end

minetest.register_globalstep(function(dtime)
	now, since = now + dtime, since + dtime
	if since >= 2 then
		since = since - 2
		for _, player in ipairs(minetest.get_connected_players()) do
			set(player, "mana", math.min(20 * level(player), have(player, "mana") + rate(player:get_pos())))
		end
	end
end)

-- `effect` says whether the spell could be cast.
local function spell(name, cost, effect)
	minetest.register_tool("mana:" .. name, {
		description = "Wand: " .. name,
		inventory_image = "default_stick.png^[multiply:#88f",
		on_use = function(_, user, pointed)
			if have(user, "mana") >= cost and effect(user, user:get_player_name(), pointed.ref) then
				set(user, "mana", have(user, "mana") - cost)
				set(user, "xp", have(user, "xp") + cost)
			end
		end,
	})
end

spell("mend", 8, function(user)
	local hurt = user:get_hp() < user:get_properties().hp_max
	user:set_hp(user:get_hp() + (hurt and 2 + 2 * level(user) or 0))
	return hurt
end)
spell("bolt", 5, function(_, name, target)
	if target and target:is_player() and now >= (bolt_ready[name] or 0) then
		bolt_ready[name] = now + 3
		target:set_hp(target:get_hp() - 4)
		return true
	end
end)
spell("ward", 10, function(user, name)
	ward_ends[name] = level(user) >= 2 and now + 20 or nil
	return ward_ends[name]
end)

minetest.register_on_player_hpchange(function(player, change)
	if change < 0 and now < (ward_ends[player:get_player_name()] or 0) then
		local paid = math.min(-change, math.floor(have(player, "mana") / 2))
		set(player, "mana", have(player, "mana") - 2 * paid)
		return change + paid
	end
	return change
end, true)
minetest.register_on_newplayer(function(player) set(player, "mana", 20) end)
minetest.register_on_dieplayer(function(player)
	ward_ends[player:get_player_name()] = nil
	set(player, "mana", 0)
	set(player, "xp", LEVELS[level(player)])
end)
minetest.register_node("mana:altar", {description = "Altar", tiles = {"default_obsidian_block.png"}, groups = {cracky = 2}})
