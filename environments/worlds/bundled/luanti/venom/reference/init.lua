local DURATION, PERIOD, IMMUNITY = 10, 2, 30

local function set_poison(player, seconds)
	player:get_meta():set_float("venom:left", seconds)
	player:set_physics_override({speed = seconds > 0 and 0.6 or 1})
end

local function poison(player)
	if player:get_meta():get_float("venom:immune") <= 0 then
		set_poison(player, DURATION)
	end
end

minetest.register_globalstep(function(dtime)
	for _, player in ipairs(minetest.get_connected_players()) do
		local meta = player:get_meta()
		meta:set_float("venom:immune", math.max(0, meta:get_float("venom:immune") - dtime))
		local left = meta:get_float("venom:left")
		if left > 0 then
			local now = math.max(0, left - dtime)
			set_poison(player, now)
			if math.ceil(now / PERIOD) < math.ceil(left / PERIOD) and player:get_hp() > 1 then
				player:set_hp(player:get_hp() - 1)
			end
		end
	end
end)

minetest.register_tool("venom:dagger", {
	description = "Venomous Dagger",
	inventory_image = "default_tool_steelsword.png^[multiply:#6c6",
	tool_capabilities = {full_punch_interval = 0.5, damage_groups = {fleshy = 2}},
})
minetest.register_on_punchplayer(function(player, hitter)
	if hitter and hitter:get_wielded_item():get_name() == "venom:dagger" and math.random() < 0.4 then
		poison(player)
	end
end)
minetest.register_on_item_eat(function(_, _, stack, user)
	if stack:get_name() == "flowers:mushroom_red" then
		poison(user)
	end
end)
minetest.register_on_dieplayer(function(player)
	set_poison(player, 0)
end)
minetest.register_craftitem("venom:antidote", {
	description = "Antidote",
	inventory_image = "vessels_glass_bottle.png^[multiply:#6c6",
	on_use = function(stack, user)
		set_poison(user, 0)
		user:get_meta():set_float("venom:immune", IMMUNITY)
		stack:take_item()
		return stack
	end,
})
