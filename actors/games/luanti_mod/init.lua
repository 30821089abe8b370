-- The evaluator. It loads before the mod under test, and keeps its channel in locals, which no other mod can reach.
local trusted = assert(core.request_insecure_environment(), "the evaluator is not among the trusted mods")
local requests, replies = assert(trusted.io.open("/dev/fd/3")), assert(trusted.io.open("/dev/fd/4", "w"))
local read, write, flush = requests.read, replies.write, replies.flush
local parse, loadstring, setfenv, pcall, select, type = core.parse_json, loadstring, setfenv, pcall, select, type
local setmetatable, tostring, sub, globals = setmetatable, tostring, string.sub, _G

local folder = core.get_modpath("benchgrid")
local function part(name, ...)
	return assert(loadfile(folder .. "/" .. name .. ".lua"))(...)
end

local mod, seed = core.settings:get("benchgrid.mod"), tonumber(core.settings:get("benchgrid.seed"))
local encode, registry = part("json", trusted.debug.getupvalue), part("registry", mod)
local arena, dice = part("arena"), part("dice", seed)
local clock = part("clock", arena, dice, mod)
local scope, waiting = {}, 0
local players = part("players", arena, function(old, new)
	for name, value in pairs(scope) do
		scope[name] = rawequal(value, old) and new or value
	end
end)
local helpers = setmetatable(part("actions", arena), {__index = globals})
helpers.at, helpers.advance, helpers.player = arena.at, clock.advance, players.join

local function send(reply)
	write(replies, encode(reply), "\n")
	flush(replies)
end

local Invalid = {}
local CHUNK_NAME = "check"

-- Whether an error arose in a check's own code. Lua tells where only by starting its message with the chunk's name.
local function is_in_check(message)
	return sub(message, 1, #CHUNK_NAME + 1) == CHUNK_NAME .. ":"
end

local function compiled(code, as_expression)
	local chunk, problem = as_expression and loadstring("return " .. code, "=" .. CHUNK_NAME)
	if not chunk then
		chunk, problem = loadstring(code, "=" .. CHUNK_NAME)
	end
	if not chunk then
		Invalid.problem = problem
		error(Invalid)
	end
	return setfenv(chunk, scope)
end

local function one_value(...)
	if select("#", ...) > 1 then
		return {length = select("#", ...), ...}
	end
	return (...)
end

local calls = {registry = registry}

function calls.begin()
	-- What a mod does as its nodes and players go is no part of the next check.
	players.leave()
	arena.next()
	clock.reset()
	dice.reset()
	scope = setmetatable({}, {__index = helpers})
end

function calls.act(request)
	compiled(request.code)()
end

function calls.query(request)
	return one_value(compiled(request.code, true)())
end

function calls.wait(request)
	waiting = request.seconds
end

function calls.trials(request)
	local trigger, measure, values = compiled(request.trigger), compiled(request.measure, true), {}
	for index = 1, #request.draws do
		dice.rig(request.draws[index])
		trigger()
		values[index] = measure() or false
	end
	dice.rig(false)
	return values
end

local function serve()
	while waiting <= 0 do
		local request = parse(read(requests, "*l") or trusted.os.exit(0))
		local worked, value = pcall(calls[request.call], request)
		if value == Invalid then
			send({ours = Invalid.problem})
		elseif not worked then
			local message = tostring(value)
			send({raised = message, in_check = is_in_check(message)})
		elseif waiting <= 0 then
			send({value = value, worked = true})
		end
	end
end

-- Several real steps pass first, so that a mod which shuts the server down, or fails at once, fails to load.
local steps_to_go, emerging = 3, false
core.register_globalstep(function(dtime)
	if clock.advancing then
		return
	end
	clock.passed(dtime)
	if not emerging then
		emerging = true
		arena.emerge()
	elseif steps_to_go > 0 then
		steps_to_go = steps_to_go - (arena.ready and 1 or 0)
		if steps_to_go == 0 then
			send({value = core.get_modpath(mod) ~= nil})
			serve()
		end
	else
		waiting = waiting - dtime
		if waiting <= 0 then
			send({worked = true})
			serve()
		end
	end
end)

send({worked = true})
