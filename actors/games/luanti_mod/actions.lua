-- What checks call to act as a player would, and to look at the result. docs/reference/games.md lists them.
local arena = ...
local actions = {}

local function is_object(target)
	return type(target) == "userdata" or target.is_player ~= nil
end

local function pointing(target)
	if not target then
		return {type = "nothing"}
	elseif is_object(target) then
		return {type = "object", ref = target}
	end
	return {type = "node", under = vector.copy(target), above = vector.offset(target, 0, 1, 0)}
end

local function with_wielded(player, callback, target)
	local stack = player:get_wielded_item()
	local left = stack:get_definition()[callback]
	left = left and left(stack, player, pointing(target))
	if left then
		player:set_wielded_item(left)
	end
end

function actions.set(pos, name, param2)
	core.set_node(pos, {name = name, param2 = param2})
	return pos
end

function actions.node(pos)
	return core.get_node(pos).name
end

function actions.rightclick(player, target)
	local entity = target and is_object(target) and target:get_luaentity()
	with_wielded(player, target and not is_object(target) and "on_place" or "on_secondary_use", target)
	if entity and entity.on_rightclick then
		entity:on_rightclick(player)
	end
end

function actions.place(player, item, pos)
	local below = vector.offset(pos, 0, -1, 0)
	if actions.node(below) == "air" then
		actions.set(below, "default:stone")
	end
	player:set_wielded_item(item)
	player:set_player_control({sneak = true})
	with_wielded(player, "on_place", below)
	player:set_player_control({sneak = false})
	return pos
end

function actions.use(player, target)
	with_wielded(player, "on_use", target)
end

function actions.punch(player, target)
	if player:get_wielded_item():get_definition().on_use then
		actions.use(player, target)
	elseif is_object(target) then
		target:punch(player, 1e6, player:get_wielded_item():get_tool_capabilities())
	else
		local node = core.get_node(target)
		core.registered_nodes[node.name].on_punch(target, node, player, pointing(target))
	end
end

function actions.dig_time(item, name)
	local groups = core.registered_nodes[name].groups
	local found = core.get_dig_params(groups, ItemStack(item):get_tool_capabilities())
	found = found.diggable and found or core.get_dig_params(groups, ItemStack(""):get_tool_capabilities())
	return found.diggable and math.floor(found.time * 1000 + 0.5) / 1000
end

function actions.dig(player, pos)
	local node = core.get_node(pos)
	if actions.dig_time(player:get_wielded_item(), node.name) then
		core.registered_nodes[node.name].on_dig(pos, node, player)
	end
end

function actions.say(player, text)
	core.run_callbacks(core.registered_on_chat_messages, 5, player:get_player_name(), text)
	return player.messages[#player.messages]
end

function actions.craft(...)
	local cells = {}
	for row = 1, 3 do
		for column = 1, 3 do
			cells[#cells + 1] = (select(row, ...) or {})[column] or ""
		end
	end
	return core.get_craft_result({method = "normal", width = 3, items = cells}).item:to_string()
end

function actions.cook(item)
	local result = core.get_craft_result({method = "cooking", width = 1, items = {item}})
	return result.item:to_string(), result.time
end

function actions.burn_time(item)
	return core.get_craft_result({method = "fuel", width = 1, items = {item}}).time
end

function actions.entities(name)
	local found = {}
	for _, object in ipairs(arena.objects()) do
		found[#found + 1] = (object:get_luaentity() or {}).name == name and object or nil
	end
	return found
end

local function total(stacks, item)
	local sum = 0
	for _, stack in ipairs(stacks) do
		sum = sum + (stack:get_name() == item and stack:get_count() or 0)
	end
	return sum
end

function actions.held(player, item)
	return total(player:get_inventory():get_list("main"), item)
end

function actions.dropped(item)
	local stacks = {}
	for index, object in ipairs(actions.entities("__builtin:item")) do
		stacks[index] = ItemStack(object:get_luaentity().itemstring)
	end
	return total(stacks, item)
end

function actions.gained(player, item)
	return actions.held(player, item) + actions.dropped(item)
end

function actions.empty(player)
	player:get_inventory():set_list("main", {})
	for _, object in ipairs(actions.entities("__builtin:item")) do
		object:remove()
	end
end

return actions
