fixture: |
  G, S = "ruby:gem", "default:stick"
  function veins()
    local found = {}
    for _, ore in pairs(minetest.registered_ores) do
      if ore.ore == "ruby:ore" then found[#found + 1] = ore end
    end
    return found
  end
criteria:
  items exist:
    measure: minetest.registered_nodes["ruby:ore"] ~= nil, minetest.registered_items[G] ~= nil, minetest.registered_tools["ruby:pick"] ~= nil
    accept: {equals: [true, true, true]}
  hardness:
    measure: minetest.get_item_group("ruby:ore", "cracky"), minetest.get_item_group("ruby:block", "cracky")
    accept: {equals: [1, 1]}
  ore lies in stone: {measure: 'minetest.serialize(veins()[1].wherein)', accept: {contains: "default:stone"}}
  ore lies deep:
    after: [ore lies in stone]
    measure: 'local top = -math.huge for _, ore in ipairs(veins()) do top = math.max(top, ore.y_max or 31000) end return top'
    accept: {equals: -256}
  ore drops gems:
    after: [items exist]
    fixture: miner = player({wield = "default:pick_diamond"})
    trigger: dig(miner, set(at(), "ruby:ore"))
    measure: gained(miner, G), gained(miner, "ruby:ore")
    accept: {equals: [2, 0]}
  block recipe: {measure: 'craft({G, G, G}, {G, G, G}, {G, G, G})', accept: {equals: "ruby:block"}}
  gems from a block: {measure: 'craft({"ruby:block"})', accept: {equals: "ruby:gem 9"}}
  pickaxe recipe: {measure: 'craft({G, G, G}, {"", S, ""}, {"", S, ""})', accept: {equals: "ruby:pick"}}
  pickaxe speed: {after: [items exist], measure: 'dig_time("ruby:pick", "default:stone")', accept: {near: 0.25, within: 0.002}}
  pickaxe digs obsidian:
    fixture: miner = player({wield = "ruby:pick"})
    trigger: dig(miner, set(at(), "default:obsidian"))
    measure: gained(miner, "default:obsidian")
    accept: {equals: 1}
  pickaxe damage:
    fixture: victim = player({pos = at()})
    trigger: punch(player({wield = "ruby:pick"}), victim)
    measure: victim:get_hp()
    accept: {equals: 15}
regression:
  diamond pickaxe: {measure: 'craft({"default:diamond", "default:diamond", "default:diamond"}, {"", S, ""}, {"", S, ""})'}
visuals:
  - {file: textures/ruby_pick.png, category: ["default_tool_*.png"]}
  - {file: textures/ruby_block.png, category: ["default_*_block.png"]}
