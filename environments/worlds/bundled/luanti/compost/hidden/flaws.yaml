wrong: {old: 'set_node(pos, {name = "compost:bin"})', new: 'swap_node(pos, {name = "compost:bin"})', fails: emptying}
subtle: {old: 'start(is_wet(pos) and', new: 'start(minetest.find_node_near(pos, 1, "group:water") and', fails: water halves the time}
side-effect:
  new: 'minetest.clear_craft({type = "fuel", recipe = "group:leaves"})'
  fails: fuels/default:acacia_bush_leaves
flat: {old: '{0, 1, 0}, {0, -1, 0}, ', new: '', fails: water above or below counts}
