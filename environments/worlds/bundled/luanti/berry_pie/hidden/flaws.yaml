wrong: {old: 'item_eat(9, TIN)', new: 'item_eat(9)', fails: last pie leaves a tin}
subtle:
  old: 'type = "shapeless", recipe = {TIN, "farming:flour", "default:blueberries", "default:blueberries"}'
  new: 'recipe = {{TIN, "farming:flour"}, {"default:blueberries", "default:blueberries"}}'
  fails: any arrangement
side-effect:
  new: 'minetest.override_item("default:apple", {on_use = minetest.item_eat(9)})'
  fails: items/default:apple/on_use
