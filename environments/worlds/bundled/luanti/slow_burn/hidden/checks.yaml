fixture: |
  function smelt(ore, fuel, seconds)
    local furnace = place(player(), "default:furnace", at())
    local inventory = minetest.get_meta(furnace):get_inventory()
    inventory:set_stack("src", 1, ore)
    inventory:set_stack("fuel", 1, fuel)
    minetest.get_node_timer(furnace):start(1)
    advance(seconds)
    return inventory:get_stack("dst", 1):get_count()
  end
criteria:
  lump burns: {measure: 'burn_time("default:coal_lump")', accept: {equals: 80}}
  block burns: {measure: 'burn_time("default:coalblock")', accept: {equals: 800}}
  iron smelts: {measure: 'cook("default:iron_lump")', accept: {equals: ["default:steel_ingot", 6]}}
  torches: {measure: 'craft({"default:coal_lump"}, {"default:stick"})', accept: {equals: "default:torch 8"}}
  torches from any stick:
    after: [torches]
    measure: minetest.get_craft_recipe("default:torch").items
    accept: {contains: "group:stick"}
  no iron after 4 s: {trigger: 'n = smelt("default:iron_lump 9", "default:coal_lump", 4)', measure: n, accept: {equals: 0}}
  iron after 20 s: {trigger: 'n = smelt("default:iron_lump 9", "default:coal_lump", 20)', measure: n, accept: {equals: 3}}
  one lump smelts 13:
    after: [lump burns, iron smelts]
    trigger: n = smelt("default:iron_lump 30", "default:coal_lump", 120)
    measure: n
    accept: {equals: 13}
regression:
  copper: {measure: 'smelt("default:copper_lump 9", "default:tree", 10)'}
  wood: {measure: 'burn_time("default:wood"), burn_time("default:torch")'}
  lumps from a block: {measure: 'craft({"default:coalblock"})'}
  recycling a bucket of lava: {measure: 'burn_time("bucket:bucket_lava")'}
may_change:
  - fuels/default:coal_lump
  - fuels/default:coalblock
  - cooking/default:iron_lump
  - recipes/default:torch
