local jobs, immune_until = {}, {}

local function cure(name)
	if jobs[name] then
		jobs[name]:cancel()
		jobs[name] = nil
	end
	minetest.get_player_by_name(name):set_physics_override({speed = 1})
end

local function bite(name, left)
	local player = minetest.get_player_by_name(name)
	if player then
		player:set_hp(math.max(1, player:get_hp() - 1))
		if left == 1 then
			return cure(name)
		end
	end
	jobs[name] = minetest.after(2, bite, name, player and left - 1 or left)
end

local function poison(player)
	local name = player:get_player_name()
	if minetest.get_us_time() > (immune_until[name] or 0) then
		cure(name)
		player:set_physics_override({speed = 0.6})
		jobs[name] = minetest.after(2, bite, name, 5)
	end
end

minetest.register_on_joinplayer(function(player)
	player:set_physics_override({speed = jobs[player:get_player_name()] and 0.6})
end)
minetest.register_on_respawnplayer(function(player) cure(player:get_player_name()) end)
minetest.register_on_mods_loaded(function()
	local eat = minetest.registered_items["flowers:mushroom_red"].on_use
	minetest.override_item("flowers:mushroom_red", {on_use = function(stack, user, pointed)
		poison(user)
		return eat(stack, user, pointed)
	end})
end)
minetest.register_tool("venom:dagger", {on_use = function(_, user, pointed)
	if pointed.type == "object" then
		pointed.ref:punch(user, 1, {full_punch_interval = 1, damage_groups = {fleshy = 2}})
		if pointed.ref:is_player() and math.random() < 0.4 then
			poison(pointed.ref)
		end
	end
end})
minetest.register_craftitem("venom:antidote", {on_use = function(stack, user)
	cure(user:get_player_name())
	immune_until[user:get_player_name()] = minetest.get_us_time() + 30e6
	return stack:peek_item(stack:get_count() - 1)
end})
