wrong: {old: '= 800}', new: '= 720}', fails: block burns}
subtle: {old: 'group:stick', new: 'default:stick', fails: torches from any stick}
side-effect:
  old: 'minetest.clear_craft({type = "cooking", recipe = "default:iron_lump"})'
  new: 'minetest.clear_craft({output = "default:steel_ingot"})'
  fails: default:steel
