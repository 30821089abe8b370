wrong: {old: item_eat(8), new: item_eat(6), fails: bread heals}
subtle: {old: item_eat(5), new: 'item_eat(5, "default:apple")', fails: the last apple is used}
side-effect:
  new: 'minetest.override_item("default:blueberries", {stack_max = 16})'
  fails: items/default:blueberries/stack_max
