local function change(name, edit)
	local capabilities = table.copy(minetest.registered_tools[name].tool_capabilities)
	edit(capabilities)
	minetest.override_item(name, {tool_capabilities = capabilities})
end

change("default:pick_steel", function(tool)
	tool.groupcaps.cracky.uses = 2 * tool.groupcaps.cracky.uses
end)
change("default:axe_steel", function(tool)
	for rating, time in pairs(tool.groupcaps.choppy.times) do
		tool.groupcaps.choppy.times[rating] = time / 2
	end
end)
change("default:sword_steel", function(tool)
	tool.damage_groups.fleshy, tool.full_punch_interval = 8, 0.6
end)
