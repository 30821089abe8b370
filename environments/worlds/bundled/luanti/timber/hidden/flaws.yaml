wrong: {old: ' and pos.y >= start.y', new: '', fails: leaves the stump}
subtle: {old: '"tree") > 0 and natural(pos)', new: '"tree") > 0', fails: placed logs stay}
side-effect:
  old: 'digger and minetest.get_item_group(node.name, "tree")'
  new: 'digger and minetest.get_item_group(node.name, "choppy")'
  fails: planks
