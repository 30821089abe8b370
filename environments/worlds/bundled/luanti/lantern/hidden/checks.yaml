fixture: |
  keeper, C = player(), "default:copper_ingot"
criteria:
  nodes exist:
    measure: minetest.registered_nodes["lantern:off"] ~= nil, minetest.registered_nodes["lantern:on"] ~= nil
    accept: {equals: [true, true]}
  light levels:
    after: [nodes exist]
    measure: minetest.registered_nodes["lantern:off"].light_source, minetest.registered_nodes["lantern:on"].light_source
    accept: {equals: [0, 12]}
  creative inventory:
    measure: minetest.get_item_group("lantern:off", "not_in_creative_inventory"), minetest.get_item_group("lantern:on", "not_in_creative_inventory")
    accept: {equals: [0, 1]}
  recipe: {measure: 'craft({C}, {"default:torch"}, {C})', accept: {equals: "lantern:off"}}
  switches on:
    fixture: place(keeper, "lantern:off", at())
    trigger: rightclick(keeper, at())
    measure: node(at())
    accept: {equals: "lantern:on"}
  switches off:
    after: [switches on]
    fixture: place(keeper, "lantern:off", at())
    trigger: rightclick(keeper, at()) rightclick(keeper, at())
    measure: node(at())
    accept: {equals: "lantern:off"}
  lights its surroundings:
    after: [switches on]
    fixture: place(keeper, "lantern:off", at())
    trigger: rightclick(keeper, at())
    measure: minetest.get_node_light(at(2, 0, 0), 0)
    accept: {equals: 10}
  faces the player:
    fixture: keeper:set_pos(at(-3, 0, 0))
    trigger: place(keeper, "lantern:off", at()) place(keeper, "lantern:on", at(2))
    measure: minetest.get_node(at()).param2, minetest.get_node(at(2)).param2
    accept: {equals: [1, 1]}
  keeps its direction:
    after: [switches on]
    fixture: set(at(), "lantern:off", 3)
    trigger: rightclick(keeper, at()) a = minetest.get_node(at()).param2 rightclick(keeper, at())
    measure: a, minetest.get_node(at()).param2
    accept: {equals: [3, 3]}
  both drop the unlit one:
    trigger: dig(keeper, set(at(), "lantern:on")) keeper:set_wielded_item("") dig(keeper, set(at(1), "lantern:off"))
    measure: node(at()), node(at(1)), minetest.get_node_drops("lantern:on"), minetest.get_node_drops("lantern:off")
    accept: {equals: [air, air, ["lantern:off"], ["lantern:off"]]}
regression:
  torch light: {trigger: 'set(at(), "default:torch")', measure: 'minetest.get_node_light(at(2, 0, 0), 0)'}
visuals:
  - {file: textures/lantern_on.png, category: ["default_*_block.png", default_meselamp.png, default_furnace_front.png]}
