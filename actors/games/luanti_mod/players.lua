-- A server without clients has no players, so tables with a player's methods stand in for them.
local arena, replaced = ...
local players, online, joined = {}, {}, 0
local Player = {}

local function nothing() end
-- Methods that only a client would notice, such as set_sky, do nothing.
setmetatable(Player, {__index = function(_, key)
	local verb = type(key) == "string" and key:match("^(%l+)_")
	return ({set = true, get = true, hud = true, override = true, send = true})[verb] and nothing or nil
end})

local function property(name, default)
	Player["get_" .. name] = function(self)
		local value = self._state[name]
		value = value == nil and default or value
		return type(value) == "table" and table.copy(value) or value
	end
	Player["set_" .. name] = function(self, value)
		self._state[name] = value
	end
end

local function merged(name, default)
	property(name, default)
	Player["set_" .. name] = function(self, changes)
		local whole = self["get_" .. name](self)
		for key, value in pairs(changes) do
			whole[key] = value
		end
		self._state[name] = whole
	end
end

property("breath", 10)
property("armor_groups", {fleshy = 100})
property("look_horizontal", 0)
property("look_vertical", 0)
property("inventory_formspec", "")
property("wield_index", 1)
property("wield_list", "main")
property("player_control_bits", 0)
merged("player_control", {up = false, down = false, left = false, right = false, jump = false, aux1 = false,
	sneak = false, dig = false, place = false, LMB = false, RMB = false, zoom = false})
merged("physics_override", {speed = 1, jump = 1, gravity = 1, sneak = true, sneak_glitch = false, new_move = true})
merged("properties", {hp_max = 20, breath_max = 10, eye_height = 1.47, textures = {"character.png"},
	collisionbox = {-0.3, 0, -0.3, 0.3, 1.7, 0.3}})
merged("nametag_attributes", {text = ""})

local override = Player.set_physics_override
function Player:set_physics_override(speed, jump, gravity)
	override(self, type(speed) == "table" and speed or {speed = speed, jump = jump, gravity = gravity})
end

function Player:is_player() return true end
function Player:get_player_name() return self._name end
function Player:get_pos() return vector.copy(self._pos) end
function Player:set_pos(pos) self._pos = vector.new(pos.x, pos.y, pos.z) end
function Player:get_velocity() return vector.copy(self._velocity) end
function Player:add_velocity(change) self._velocity = vector.add(self._velocity, change) end
function Player:get_look_dir() return core.yaw_to_dir(self:get_look_horizontal()) end
function Player:get_meta() return self._meta end
function Player:get_inventory() return self._inventory end
function Player:get_wielded_item() return self._inventory:get_stack("main", self:get_wield_index()) end
function Player:set_wielded_item(item) return self._inventory:set_stack("main", self:get_wield_index(), item) end
function Player:get_hp() return self._hp end
function Player:get_children() return {} end
function Player:hud_get_flags() return {} end
function Player:hud_get(id) return self._huds[id] end
function Player:hud_remove(id) self._huds[id] = nil end
function Player:get_attribute(key) return self._meta:get(key) end
function Player:set_attribute(key, value) self._meta:set_string(key, value or "") end
Player.move_to, Player.getpos, Player.setpos = Player.set_pos, Player.get_pos, Player.set_pos
Player.get_player_velocity, Player.add_player_velocity = Player.get_velocity, Player.add_velocity
Player.remove = nothing

function Player:hud_add(definition)
	self._huds.last = self._huds.last + 1
	self._huds[self._huds.last] = table.copy(definition)
	return self._huds.last
end

function Player:hud_change(id, key, value)
	(self._huds[id] or {})[key] = value
end

function Player:set_hp(hp, reason)
	hp, reason = math.max(0, math.floor(hp)), type(reason) == "table" and table.copy(reason) or {}
	if hp == self._hp then
		return
	end
	reason.type, reason.from = reason.type or "set_hp", reason.from or "mod"
	local before = self._hp
	local change = core.registered_on_player_hpchange(self, hp - before, reason)
	self._hp = math.max(0, math.min(before + (change < 0 and math.ceil or math.floor)(change), self:get_properties().hp_max))
	if self._hp == 0 and before > 0 then
		core.run_callbacks(core.registered_on_dieplayers, 0, self, reason)
	end
end

function Player:punch(puncher, since, capabilities, direction)
	since = since or 1e6
	local damage = core.get_hit_params(self:get_armor_groups(), capabilities or {}, since).hp
	direction = direction or vector.direction(puncher:get_pos(), self._pos)
	if not core.run_callbacks(core.registered_on_punchplayers, 4, self, puncher, since, capabilities, direction, damage) then
		self:set_hp(self._hp - damage, {type = "punch", from = "engine", object = puncher})
	end
end

function Player:respawn()
	self._hp = self:get_properties().hp_max
	core.run_callbacks(core.registered_on_respawnplayers, 4, self)
end

local function stands_in(object)
	return type(object) == "table" and object._inventory ~= nil
end

-- The engine takes only its own objects, so it cannot be told that a stand-in punches.
local function punch_entity(object, puncher, since, capabilities, direction)
	local entity = object:get_luaentity()
	if not entity then
		return
	end
	since, capabilities = since or 1e6, capabilities or {}
	direction = direction or vector.direction(puncher:get_pos(), object:get_pos())
	local damage = core.get_hit_params(object:get_armor_groups(), capabilities, since).hp
	local handled = entity.on_punch and entity:on_punch(puncher, since, capabilities, direction, damage)
	local left = (object:get_hp() or 1) - (handled and 0 or damage)
	if not object:get_pos() then
		return
	elseif left > 0 then
		object:set_hp(left)
	else
		if entity.on_death then
			entity:on_death(puncher)
		end
		object:remove()
	end
end

local function teach_objects()
	local probe = core.add_entity(arena.at(), "__builtin:item")
	local methods = getmetatable(probe)
	local punch, attach = methods.punch, methods.set_attach
	probe:remove()
	function methods.punch(object, puncher, ...)
		return (stands_in(puncher) and punch_entity or punch)(object, puncher, ...)
	end
	function methods.set_attach(object, parent, ...)
		return not stands_in(parent) and attach(object, parent, ...) or nil
	end
end

local function wrap(name, replacement)
	local original = core[name]
	core[name] = function(...)
		return replacement(original, ...)
	end
end

local function with_players(objects, near)
	for _, player in ipairs(online) do
		objects[#objects + 1] = near(player._pos) and player or nil
	end
	return objects
end

function core.get_connected_players()
	return with_players({}, function() return true end)
end
function core.get_player_by_name(name)
	for _, player in ipairs(online) do
		if player._name == name then
			return player
		end
	end
end
function core.get_player_information(name)
	return core.get_player_by_name(name) and {lang_code = "en", formspec_version = 6, protocol_version = 41, address = "127.0.0.1"}
end
function core.chat_send_player(name, text)
	table.insert((core.get_player_by_name(name) or {messages = {}}).messages, core.get_translated_string("en", text))
end
function core.chat_send_all(text)
	for _, player in ipairs(online) do
		core.chat_send_player(player._name, text)
	end
end
wrap("get_objects_inside_radius", function(original, centre, radius)
	return with_players(original(centre, radius), function(pos) return vector.distance(pos, centre) <= radius end)
end)
wrap("get_objects_in_area", function(original, one, other)
	local low, high = vector.sort(one, other)
	return with_players(original(one, other), function(pos)
		return pos.x >= low.x and pos.y >= low.y and pos.z >= low.z and pos.x <= high.x and pos.y <= high.y and pos.z <= high.z
	end)
end)
wrap("get_inventory", function(original, place)
	local player = place.type == "player" and core.get_player_by_name(place.name)
	return player and player._inventory or original(place)
end)
wrap("sound_play", function(original, sound, options, ...)
	return original(sound, not (options and stands_in(options.object)) and options or {}, ...)
end)
wrap("add_particlespawner", function(original, definition, ...)
	return type(definition) == "table" and stands_in(definition.attached) and -1 or original(definition, ...)
end)

local function connect(player, last_login)
	online[#online + 1] = player
	core.run_callbacks(core.registered_on_joinplayers, 0, player, last_login)
end

local function disconnect(player)
	core.run_callbacks(core.registered_on_leaveplayers, 0, player, false)
	table.remove(online, table.indexof(online, player))
end

-- What the engine makes of an object that a mod still holds after its player has left.
local Gone = setmetatable({
	is_player = function() return false end,
	get_player_name = function() return "" end,
}, {__index = function(_, key) return Player[key] and nothing end})

-- As in the engine, it is a new object that keeps the metadata, health and inventory, and starts the rest afresh.
function Player:rejoin()
	disconnect(self)
	local back = setmetatable({}, {__index = Player})
	for key, value in pairs(self) do
		back[key] = value
	end
	back._state, back._huds = {}, {last = 0}
	setmetatable(self, {__index = Gone})
	replaced(self, back)
	connect(back, os.time())
	return back
end

function players.join(options)
	options, joined = options or {}, joined + 1
	if joined == 1 then
		teach_objects()
	end
	local name, holder = "player" .. joined, ItemStack("air")
	local player = setmetatable({
		_name = name, _state = {}, _huds = {last = 0}, _hp = options.hp or 20, _velocity = vector.zero(),
		_pos = options.pos or arena.at(0, 0, -3), _holder = holder, _meta = holder:get_meta(), messages = {},
		_inventory = core.create_detached_inventory("benchgrid_" .. name, {}, name),
	}, {__index = Player})
	for list, size in pairs({main = 32, craft = 9, craftpreview = 1, craftresult = 1}) do
		player._inventory:set_size(list, size)
	end
	core.get_auth_handler().create_auth(name, "")
	online[#online + 1] = player
	core.run_callbacks(core.registered_on_newplayers, 0, player)
	online[#online] = nil
	connect(player)
	player:set_wielded_item(options.wield or "")
	return player
end

function players.leave()
	for _, player in ipairs(core.get_connected_players()) do
		pcall(disconnect, player)
	end
	online = {}
end

return players
