local MOST = 12
local felling = false

local function natural(pos)
	return minetest.get_meta(pos):get_int("timber:placed") == 0
end

local function has_axe(player)
	return minetest.get_item_group(player:get_wielded_item():get_name(), "axe") > 0
end

local function connected(start, kind, name)
	local found, seen, index = {start}, {}, 1
	while found[index] do
		local low, high = vector.subtract(found[index], 1), vector.add(found[index], 1)
		for _, pos in ipairs(minetest.find_nodes_in_area(low, high, kind)) do
			local key = minetest.hash_node_position(pos)
			if #found < MOST and not seen[key] and pos.y >= start.y and natural(pos) and not minetest.is_protected(pos, name) then
				seen[key], found[#found + 1] = true, pos
			end
		end
		index = index + 1
	end
	return {unpack(found, 2)}
end

minetest.register_on_placenode(function(pos, node, placer)
	if placer and minetest.get_item_group(node.name, "tree") > 0 then
		minetest.get_meta(pos):set_int("timber:placed", 1)
	end
end)

local node_dig = minetest.node_dig
function minetest.node_dig(pos, node, digger)
	local starts = not felling and digger and minetest.get_item_group(node.name, "tree") > 0 and natural(pos)
	local dug = node_dig(pos, node, digger)
	if dug and starts and not digger:get_player_control().sneak then
		felling = true
		for _, log in ipairs(connected(pos, node.name, digger:get_player_name())) do
			if has_axe(digger) then
				node_dig(log, minetest.get_node(log), digger)
			end
		end
		felling = false
	end
	return dug
end
