wrong: {old: "\t\tstack:take_item()\n", new: '', fails: egg is used}
subtle: {old: 'math.random(3)', new: 'math.random(0, 3)', fails: drops one to three}
side-effect:
  new: 'minetest.override_item("default:snowblock", {groups = {crumbly = 3, cools_lava = 1, snowy = 1, bouncy = 80}})'
  fails: items/default:snowblock/groups/bouncy
