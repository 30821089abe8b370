-- Everything that is registered, by kind and name.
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

return function()
	local recipes, fuels, cooking = {}, {}, {}
	for name in pairs(core.registered_items) do
		for _, recipe in ipairs(name ~= "" and recipes_of(name) or {}) do
			recipes[name] = recipes[name] or {}
			recipes[name][describe(recipe)] = recipe.output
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
