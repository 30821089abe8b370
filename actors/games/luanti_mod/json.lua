-- The engine's own writer refuses functions and mixed tables, and prints whole numbers as floats.
local type, next, rawget, tostring, huge = type, next, rawget, tostring, math.huge
local format, gsub, byte, match, concat, getinfo = string.format, string.gsub, string.byte, string.match, table.concat, debug.getinfo
local getupvalue, DEEPEST = ..., 12

local function escaped(character)
	return format("\\u%04x", byte(character))
end

local function quoted(text)
	return '"' .. gsub(text, '[%c"\\]', escaped) .. '"'
end

-- The number of a list's entries, or nil for any other table. A list with gaps states its `length`.
local function length(values)
	if type(rawget(values, "length")) == "number" then
		for key in next, values do
			if key ~= "length" and type(key) ~= "number" then
				return nil
			end
		end
		return rawget(values, "length")
	end
	local count = 0
	for _ in next, values do
		count = count + 1
		if rawget(values, count) == nil then
			return nil
		end
	end
	return count
end

-- The engine's own closures differ only in what they were made with, as item_eat(2) does from item_eat(5).
local function described(callback)
	local info = getinfo(callback, "S")
	local text = "function " .. (match(info.source, "[^/]*/[^/]*$") or info.source) .. ":" .. info.linedefined
	for index = 1, match(info.source, "/builtin/game/item") and 8 or 0 do
		local name, value = getupvalue(callback, index)
		if type(value) == "number" or type(value) == "string" then
			text = text .. " " .. name .. "=" .. value
		end
	end
	return text
end

local function encode(value, depth)
	local kind = type(value)
	if kind == "string" then
		return quoted(value)
	elseif kind == "number" then
		return (value ~= value or value == huge or value == -huge) and quoted(tostring(value)) or format("%.14g", value)
	elseif kind == "boolean" then
		return value and "true" or "false"
	elseif kind == "nil" then
		return "null"
	elseif kind == "function" then
		return quoted(described(value))
	elseif kind ~= "table" or depth > DEEPEST then
		return quoted(kind == "userdata" and value.to_string and value:to_string() or kind)
	end
	local parts, count = {}, length(value)
	for index = 1, count or 0 do
		parts[index] = encode(rawget(value, index), depth + 1)
	end
	if count then
		return "[" .. concat(parts, ",") .. "]"
	end
	for key, entry in next, value do
		if key ~= "__index" then
			parts[#parts + 1] = quoted(tostring(key)) .. ":" .. encode(entry, depth + 1)
		end
	end
	return "{" .. concat(parts, ",") .. "}"
end

return function(value)
	return encode(value, 0)
end
