wrong: {old: '"default:flint", 4', new: '"default:flint", 3', fails: flint share}
subtle: {old: 'max_items = 1, ', new: '', fails: gravel drops one thing}
side-effect:
  old: '{drop = "default:clay_lump 6"}'
  new: '{drop = "default:clay_lump 6", groups = {crumbly = 3, falling_node = 1}}'
  fails: items/default:clay/groups/falling_node
