local function account(player)
	local meta = player:get_meta()
	return setmetatable({}, {
		__index = function(_, key) return meta:get_int("market:" .. key) end,
		__newindex = function(_, key, value) meta:set_int("market:" .. key, value) end,
	})
end

local surplus = {}
local function price(pos) return math.max(20 - surplus[pos:to_string()], 5) end
local function restock(key)
	surplus[key] = surplus[key] - math.sign(surplus[key])
	minetest.after(60, restock, key)
end

minetest.register_node("market:bank", {})
minetest.register_node("market:stall", {
	after_place_node = function(pos)
		surplus[pos:to_string()] = 0
		minetest.after(60, restock, pos:to_string())
	end,
	on_rightclick = function(pos, _, player, stack)
		if stack:get_name() == "default:steel_ingot" and stack:take_item() then
			local own, key = account(player), pos:to_string()
			local balance = math.floor(price(pos) * 0.5) - own.debt
			own.coins, own.debt, surplus[key] = own.coins + math.max(balance, 0), math.max(-balance, 0), surplus[key] + 1
		end
		return stack
	end,
})
minetest.register_on_punchnode(function(pos, node, player)
	local own, key = account(player), pos:to_string()
	if node.name == "market:stall" and surplus[key] > -10 and own.coins >= price(pos) then
		own.coins, surplus[key] = own.coins - price(pos), surplus[key] - 1
		minetest.add_item(player:get_pos(), "default:steel_ingot")
	end
end)

for command, signs in pairs({deposit = {-1, 1, 0}, withdraw = {1, -1, 0}, borrow = {1, 0, 1}, pay = {-1, 0, 0}}) do
	minetest.register_chatcommand(command, {func = function(name, text)
		local words, player = text:split(" "), minetest.get_player_by_name(name)
		local amount, own, payee = tonumber(words[#words]) or 0, account(player), minetest.get_player_by_name(words[1] or "")
		local coins, savings, debt = own.coins + signs[1] * amount, own.savings + signs[2] * amount, own.debt + signs[3] * amount
		local allowed = command == "pay" and payee or command ~= "pay" and minetest.find_node_near(player:get_pos(), 4, "market:bank")
		if allowed and amount > 0 and amount % 1 == 0 and math.min(coins, savings) >= 0 and debt <= math.max(own.debt, 100) then
			own.coins, own.savings, own.debt = coins, savings, debt
			if command == "pay" then
				account(payee).coins = account(payee).coins + amount
			end
		end
		return true
	end})
end

local function accrue(name)
	local player = minetest.get_player_by_name(name)
	if player then
		local own = account(player)
		own.savings, own.debt = math.floor(own.savings * 105 / 100), math.ceil(own.debt * 11 / 10)
		minetest.after(120, accrue, name)
	end
end
minetest.register_on_joinplayer(function(player, last_login)
	account(player).coins = last_login and account(player).coins or 50
	minetest.after(120, accrue, player:get_player_name())
end)
minetest.register_on_dieplayer(function(player) account(player).coins = math.ceil(account(player).coins / 2) end)
