wrong: {old: 'y_max = -256', new: 'y_max = 256', fails: ore lies deep}
subtle: {old: '1.2, 0.75}', new: '1.2, 0.25}', fails: pickaxe speed}
side-effect:
  new: 'minetest.register_craft({output = "default:diamond", recipe = {{GEM}}})'
  fails: recipes/default:diamond
