local function fell(pos, kind, floor, digger, budget)
	for x = -1, 1 do
		for y = -1, 1 do
			for z = -1, 1 do
				local near, axe = vector.offset(pos, x, y, z), digger:get_wielded_item()
				local fits = near.y >= floor and minetest.get_node(near).name == kind and not minetest.get_meta(near):contains("by")
				if fits and budget > 0 and axe:get_definition().groups.axe and not minetest.is_protected(near, digger:get_player_name()) then
					axe:add_wear(minetest.get_dig_params(minetest.registered_nodes[kind].groups, axe:get_tool_capabilities()).wear)
					digger:set_wielded_item(axe)
					minetest.remove_node(near)
					minetest.add_item(near, kind)
					budget = fell(near, kind, floor, digger, budget - 1)
				end
			end
		end
	end
	return budget
end

minetest.register_on_mods_loaded(function()
	for name, definition in pairs(minetest.registered_nodes) do
		local after_dig = definition.after_dig_node
		if definition.groups.tree then
			minetest.override_item(name, {
				after_dig_node = function(pos, node, meta, digger)
					if after_dig then
						after_dig(pos, node, meta, digger)
					end
					if not (meta and meta.fields.by) and not digger:get_player_control().sneak then
						fell(pos, name, pos.y, digger, 11)
					end
				end,
			})
		end
	end
end)

minetest.register_on_placenode(function(pos, node, placer)
	if minetest.get_item_group(node.name, "tree") > 0 then
		minetest.get_meta(pos):set_string("by", placer:get_player_name())
	end
end)
