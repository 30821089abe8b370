wrong: {old: ' and works(altar)', new: '', fails: a broken altar stops working}
subtle: {old: "\tward_ends[player:get_player_name()] = nil\n", new: '', fails: death}
side-effect: {old: "\treturn change\nend, true)", new: "\treturn change == 2 and 3 or change\nend, true)", fails: apple}
no-mese: {old: 'minetest.get_node(vector.offset(pos, 0, -1, 0)).name == "default:mese"', new: 'true', fails: an altar needs its mese}
