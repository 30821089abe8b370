wrong: {old: "\t\tdrop = \"lantern:off\",\n", new: '', fails: both drop the unlit one}
subtle: {old: ', param2 = node.param2', new: '', fails: keeps its direction}
side-effect:
  new: 'minetest.override_item("default:torch", {light_source = 8})'
  fails: torch light
