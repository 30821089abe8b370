wrong: {old: 'math.min(energy, CAPACITY)', new: 'energy', fails: batteries fill up}
subtle:
  old: 'meta:get_inventory():contains_item("src", "default:cobble") and take(GRINDER)'
  new: 'take(GRINDER) and meta:get_inventory():contains_item("src", "default:cobble")'
  fails: the surplus is stored
side-effect:
  new: 'minetest.register_craft({type = "cooking", recipe = "default:cobble", output = "default:gravel"})'
  fails: furnace fuel
flat: {old: '{0, 1, 0}, {0, -1, 0}, ', new: '', fails: every face connects}
