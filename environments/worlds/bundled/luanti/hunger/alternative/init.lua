local digs = {}

local function change(player, by)
	local meta = player:get_meta()
	meta:set_int("hunger:food", math.min(math.max(meta:get_int("hunger:food") + by, 0), 20))
	return meta:get_int("hunger:food")
end

local function every(seconds, action)
	local elapsed = 0
	minetest.register_globalstep(function(dtime)
		elapsed = elapsed + dtime
		for _, player in ipairs(elapsed >= seconds and minetest.get_connected_players() or {}) do
			action(player, change(player, 0))
		end
		elapsed = elapsed % seconds
	end)
end

every(30, function(player) change(player, -1) end)
every(1, function(player, level) player:set_physics_override({speed = level > 5 and 1 or 0.7}) end)
every(4, function(player, level)
	if level > 15 then
		player:set_hp(player:get_hp() + 1)
	elseif level < 1 and player:get_hp() > 2 then
		player:set_hp(player:get_hp() - 1)
	end
end)

minetest.register_on_newplayer(function(player) change(player, 20) end)
minetest.register_on_respawnplayer(function(player) change(player, 10 - change(player, 0)) end)
minetest.register_on_dignode(function(_, _, digger)
	local name = digger:get_player_name()
	digs[name] = (digs[name] or 0) + 1
	change(digger, digs[name] % 10 == 0 and -1 or 0)
end)

local eat = minetest.do_item_eat
function minetest.do_item_eat(amount, replacement, stack, user, pointed)
	if amount > 0 and change(user, 0) == 20 then
		return stack
	end
	change(user, math.max(amount, 0))
	return eat(math.min(amount, 0), replacement, stack, user, pointed)
end
