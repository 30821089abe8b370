local KEY, FULL = "hunger:food", 20

local function food(player)
	return player:get_meta():get_int(KEY)
end

local function set_food(player, level)
	player:get_meta():set_int(KEY, math.max(0, math.min(FULL, level)))
end

-- Adds to one of the player's counters, and says whether it came round.
local function count(player, name, amount, period)
	local total = player:get_meta():get_float("hunger:" .. name) + amount
	player:get_meta():set_float("hunger:" .. name, total % period)
	return total >= period
end

minetest.register_on_joinplayer(function(player)
	if not player:get_meta():contains(KEY) then
		set_food(player, FULL)
	end
end)
minetest.register_on_respawnplayer(function(player)
	set_food(player, 10)
end)
minetest.register_on_dignode(function(_, _, digger)
	if digger and digger:is_player() and count(digger, "work", 1, 10) then
		set_food(digger, food(digger) - 1)
	end
end)
minetest.register_on_item_eat(function(change, replacement, stack, user)
	if change <= 0 then
		return
	elseif food(user) < FULL then
		set_food(user, food(user) + change)
		stack:take_item()
		minetest.add_item(user:get_pos(), user:get_inventory():add_item("main", replacement))
	end
	return stack
end)
minetest.register_globalstep(function(dtime)
	for _, player in ipairs(minetest.get_connected_players()) do
		if count(player, "time", dtime, 30) then
			set_food(player, food(player) - 1)
		end
		local level, hp = food(player), player:get_hp()
		if count(player, "pulse", dtime, 4) and hp > 0 then
			player:set_hp(hp + (level >= 16 and 1 or level == 0 and hp > 2 and -1 or 0))
		end
		player:set_physics_override({speed = level < 6 and 0.7 or 1})
	end
end)
