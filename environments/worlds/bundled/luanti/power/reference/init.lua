local SUPPLY, LAMP, GRINDER, CAPACITY = 10, 2, 6, 100
local SIDES = {{1, 0, 0}, {-1, 0, 0}, {0, 1, 0}, {0, -1, 0}, {0, 0, 1}, {0, 0, -1}}
local balanced_at = {}

local function network(start)
	local members, queue, seen = {cable = {}, generator = {}, battery = {}, lamp = {}, grinder = {}}, {start}, {}
	for _, pos in ipairs(queue) do
		local key, kind = minetest.hash_node_position(pos), minetest.get_node(pos).name:match("^power:(%l+)")
		if kind and not seen[key] then
			seen[key], balanced_at[key] = true, minetest.get_gametime()
			table.insert(members[kind], pos)
			for _, side in ipairs(SIDES) do
				queue[#queue + 1] = vector.offset(pos, unpack(side))
			end
		end
	end
	return members
end

local function generate(meta)
	local left, inventory = meta:get_int("burning"), meta:get_inventory()
	if left <= 0 then
		local fuel, rest = minetest.get_craft_result({method = "fuel", width = 1, items = inventory:get_list("fuel")})
		inventory:set_stack("fuel", 1, rest.items[1])
		left = fuel.time
	end
	meta:set_int("burning", math.max(0, left - 1))
	return left > 0 and SUPPLY or 0
end

local function grind(meta)
	meta:set_int("progress", (meta:get_int("progress") + 1) % 4)
	if meta:get_int("progress") == 0 then
		meta:get_inventory():remove_item("src", "default:cobble")
		meta:get_inventory():add_item("dst", "default:gravel")
	end
end

local function balance(members)
	local energy = 0
	local function take(amount)
		local enough = energy >= amount
		energy = energy - (enough and amount or 0)
		return enough
	end
	for _, pos in ipairs(members.generator) do
		energy = energy + generate(minetest.get_meta(pos))
	end
	for _, pos in ipairs(members.battery) do
		energy = energy + minetest.get_meta(pos):get_int("charge")
	end
	for _, pos in ipairs(members.lamp) do
		minetest.swap_node(pos, {name = take(LAMP) and "power:lamp_on" or "power:lamp"})
	end
	for _, pos in ipairs(members.grinder) do
		local meta = minetest.get_meta(pos)
		if meta:get_inventory():contains_item("src", "default:cobble") and take(GRINDER) then
			grind(meta)
		end
	end
	for _, pos in ipairs(members.battery) do
		local stored = math.min(energy, CAPACITY)
		minetest.get_meta(pos):set_int("charge", stored)
		energy = energy - stored
	end
end

minetest.register_abm({
	nodenames = {"group:power"}, interval = 1, chance = 1,
	action = function(pos)
		if balanced_at[minetest.hash_node_position(pos)] ~= minetest.get_gametime() then
			balance(network(pos))
		end
	end,
})

for kind, lists in pairs({cable = {}, generator = {"fuel"}, battery = {}, lamp = {}, lamp_on = {}, grinder = {"src", "dst"}}) do
	minetest.register_node("power:" .. kind, {
		description = kind,
		tiles = {"default_copper_block.png"},
		groups = {cracky = 3, power = 1},
		light_source = kind == "lamp_on" and 13 or 0,
		drop = "power:" .. kind:match("%l+"),
		on_construct = function(pos)
			local meta, form = minetest.get_meta(pos), "size[8,6]list[current_player;main;0,2;8,4;]"
			for index, list in ipairs(lists) do
				meta:get_inventory():set_size(list, 1)
				form = form .. ("list[context;%s;%d,0;1,1;]"):format(list, 2 * index)
				meta:set_string("formspec", form)
			end
		end,
	})
end
