-- A simulated clock: minutes of game time pass in milliseconds, and the same way every time.
local arena, dice, mod = ...
local TICK = 0.125
local clock, now, readings, since = {advancing = false}, 0, 0, {}
local NO_CONTACT = {collides = false, touching_ground = false, standing_on_object = false, collisions = {}}

-- Each reading is a microsecond later, so that a loop which waits for the clock still ends.
local function seconds()
	readings = readings + 1
	return 1000 + now + readings * 1e-6
end

local real_time = os.time
os.clock, core.get_server_uptime = seconds, seconds
function os.time(date)
	return date and real_time(date) or 1700000000 + math.floor(seconds())
end
function core.get_gametime()
	return math.floor(seconds())
end
function core.get_us_time()
	return math.floor(seconds() * 1e6)
end

function clock.passed(dtime)
	now = now + (arena.low and dtime or 0)
end

function clock.reset()
	clock.advancing, since = false, {}
end

local function step_timers(timed)
	for _, pos in ipairs(arena.find(timed)) do
		local timer = core.get_node_timer(pos)
		local on_timer = core.registered_nodes[core.get_node(pos).name].on_timer
		if on_timer and timer:is_started() then
			local timeout, elapsed = timer:get_timeout(), timer:get_elapsed() + TICK
			if elapsed < timeout - 1e-3 then
				timer:set(timeout, elapsed)
			else
				timer:stop()
				if on_timer(pos, elapsed) then
					timer:start(timeout)
				end
			end
		end
	end
end

local function step_modifier(modifier)
	local before = {}
	for _, pos in ipairs(arena.find(modifier.nodenames)) do
		before[#before + 1] = {pos = pos, name = core.get_node(pos).name}
	end
	for _, found in ipairs(before) do
		local pos, node = found.pos, core.get_node(found.pos)
		local neighbours = modifier.neighbors or {}
		local wanted = node.name == found.name and dice.fair() * (modifier.chance or 50) < 1
			and pos.y >= (modifier.min_y or -math.huge) and pos.y <= (modifier.max_y or math.huge)
		if wanted and (#neighbours == 0 or core.find_node_near(pos, 1, neighbours)) then
			modifier.action(pos, node, 0, 0)
		end
	end
end

local function tick(timed)
	now = now + TICK
	step_timers(timed)
	for index, modifier in ipairs(core.registered_abms) do
		since[index] = (since[index] or 0) + TICK
		-- The engine looks at its modifiers once a second at most.
		local interval = math.max(modifier.interval or 10, 1)
		if since[index] >= interval then
			since[index] = since[index] - interval
			step_modifier(modifier)
		end
	end
	core.run_callbacks(core.registered_globalsteps, 0, TICK)
	for _, object in ipairs(arena.objects()) do
		local entity = object:get_luaentity()
		if entity and entity.on_step and entity.name:sub(1, #mod + 1) == mod .. ":" then
			entity:on_step(TICK, NO_CONTACT)
		end
	end
end

function clock.advance(duration)
	local timed = {}
	for name, definition in pairs(core.registered_nodes) do
		timed[#timed + 1] = definition.on_timer and name or nil
	end
	clock.advancing = true
	for _ = 1, math.ceil(duration / TICK) do
		tick(timed)
	end
	clock.advancing = false
end

return clock
