-- Everything that is registered, by kind and name.
local mod = ...
local recipes_of, craft, pairs, ipairs, concat = core.get_all_craft_recipes, core.get_craft_result, pairs, ipairs, table.concat

local function describe(recipe)
	local last, cells = 0, {}
	for index in pairs(recipe.items) do
		last = math.max(last, index)
	end
	for index = 1, last do
		cells[index] = recipe.items[index] or "-"
	end
	if recipe.width == 0 then
		table.sort(cells)
	end
	-- A cooking recipe's width is its time, which is listed apart.
	return recipe.method .. " " .. (recipe.method == "normal" and recipe.width .. " " or "") .. concat(cells, " ")
end

-- The first item that fits a cell such as "group:dye,color_red". It is never the mod's, so both worlds try the same.
local function example(cell)
	local groups, first = cell:match("^group:(.*)")
	for name in pairs(groups and core.registered_items or {}) do
		local fits = name:sub(1, #mod + 1) ~= mod .. ":" and (not first or name < first)
		for group in groups:gmatch("[^,]+") do
			fits = fits and core.get_item_group(name, group) ~= 0
		end
		first = fits and name or first
	end
	return first or cell
end

-- A later recipe with the same ingredients takes an earlier one's place, though both stay registered.
local function product(recipe, examples)
	local width, cells = recipe.method == "normal" and (recipe.width > 0 and recipe.width or 3) or 1, {}
	for index = 1, math.ceil(table.maxn(recipe.items) / width) * width do
		local cell = recipe.items[index] or ""
		examples[cell] = examples[cell] or example(cell)
		cells[index] = examples[cell]
	end
	local made = craft({method = recipe.method, width = width, items = cells}).item
	return made:is_empty() and recipe.output or made:to_string()
end

return function()
	local recipes, fuels, cooking, examples = {}, {}, {}, {}
	for name in pairs(core.registered_items) do
		for _, recipe in ipairs(name ~= "" and recipes_of(name) or {}) do
			recipes[name] = recipes[name] or {}
			recipes[name][describe(recipe)] = product(recipe, examples)
		end
		for method, times in pairs({fuel = fuels, cooking = cooking}) do
			local time = craft({method = method, width = 1, items = {name}}).time
			times[name] = time > 0 and time or nil
		end
	end
	return {
		items = core.registered_items,
		aliases = core.registered_aliases,
		entities = core.registered_entities,
		recipes = recipes,
		fuels = fuels,
		cooking = cooking,
	}
end
