wrong: {old: 'math.max(5, 30 - stock)', new: '30 - stock', fails: the price has a floor}
subtle: {old: 'text:match("^%d+$")', new: 'text', fails: bad amounts and distant banks}
side-effect:
  new: 'minetest.override_item(GOODS, {stack_max = 64})'
  fails: items/default:steel_ingot/stack_max
limit: {old: '10, 100', new: '10, 99', fails: the whole limit can be borrowed}
