local GOODS, USUAL_STOCK, CREDIT = "default:steel_ingot", 10, 100

local function have(player, what)
	return player:get_meta():get_int("market:" .. what)
end

local function add(player, what, amount)
	player:get_meta():set_int("market:" .. what, have(player, what) + amount)
end

local function move(from, source, to, target, amount)
	if have(from, source) < amount then
		return false, "You do not have that much."
	end
	add(from, source, -amount)
	add(to, target, amount)
	return true, "Done."
end

local function trade(pos, change)
	local meta = minetest.get_meta(pos)
	local stock = meta:get_int("stock")
	meta:set_int("stock", stock + change)
	return math.max(5, 30 - stock), stock
end

minetest.register_node("market:stall", {
	description = "Market Stall",
	tiles = {"default_chest_top.png"},
	groups = {choppy = 1},
	on_construct = function(pos)
		trade(pos, USUAL_STOCK)
		minetest.get_node_timer(pos):start(60)
	end,
	on_timer = function(pos)
		trade(pos, math.sign(USUAL_STOCK - select(2, trade(pos, 0))))
		return true
	end,
	on_punch = function(pos, _, player)
		local price, stock = trade(pos, 0)
		if stock > 0 and have(player, "coins") >= price then
			add(player, "coins", -trade(pos, -1))
			minetest.add_item(pos, player:get_inventory():add_item("main", GOODS))
		end
	end,
	on_rightclick = function(pos, _, player, stack)
		if stack:get_name() == GOODS then
			local earned = math.floor(trade(pos, 1) / 2)
			local repaid = math.min(earned, have(player, "debt"))
			add(player, "debt", -repaid)
			add(player, "coins", earned - repaid)
			stack:take_item()
		end
		return stack
	end,
})
minetest.register_node("market:bank", {description = "Bank", tiles = {"default_gold_block.png"}, groups = {cracky = 1}})

local function at_the_bank(command, action)
	minetest.register_chatcommand(command, {params = "<amount>", func = function(name, text)
		local player, amount = minetest.get_player_by_name(name), tonumber(text:match("^%d+$"))
		if not amount or not minetest.find_node_near(player:get_pos(), 4, "market:bank", true) then
			return false, "Stand by a bank, and name a whole amount."
		end
		return action(player, amount)
	end})
end

at_the_bank("deposit", function(player, amount) return move(player, "coins", player, "savings", amount) end)
at_the_bank("withdraw", function(player, amount) return move(player, "savings", player, "coins", amount) end)
at_the_bank("borrow", function(player, amount)
	if have(player, "debt") + amount > CREDIT then
		return false, "That is more than the bank will lend."
	end
	add(player, "debt", amount)
	add(player, "coins", amount)
	return true, "Done."
end)
minetest.register_chatcommand("pay", {params = "<name> <amount>", func = function(name, text)
	local other, amount = text:match("^(%S+) (%d+)$")
	local payee = other and minetest.get_player_by_name(other)
	return payee ~= nil and move(minetest.get_player_by_name(name), "coins", payee, "coins", tonumber(amount))
end})

local elapsed = 0
minetest.register_globalstep(function(dtime)
	elapsed = elapsed + dtime
	if elapsed >= 120 then
		elapsed = elapsed - 120
		for _, player in ipairs(minetest.get_connected_players()) do
			add(player, "savings", math.floor(have(player, "savings") / 20))
			add(player, "debt", math.ceil(have(player, "debt") / 10))
		end
	end
end)
minetest.register_on_newplayer(function(player) add(player, "coins", 50) end)
minetest.register_on_dieplayer(function(player) add(player, "coins", -math.floor(have(player, "coins") / 2)) end)
