fixture: |
  miner = player()
  function mine(name)
    empty(miner)
    miner:set_wielded_item("default:pick_steel")
    dig(miner, set(at(), name))
  end
  function chance(name, item)
    for _, entry in ipairs(minetest.registered_nodes[name].drop.items) do
      if entry.items[1] == item then return 1 / entry.rarity end
    end
  end
criteria:
  flint rarity: {measure: 'chance("default:gravel", "default:flint")', random: {test: parameter}, accept: {probability: 0.25}}
  sapling rarity: {measure: 'chance("default:leaves", "default:sapling")', random: {test: parameter}, accept: {probability: 0.2}}
  flint share:
    trigger: mine("default:gravel")
    measure: gained(miner, "default:flint") > 0
    random: {test: sample, trials: 2000}
    accept: {probability: 0.25}
  sapling share:
    trigger: mine("default:leaves")
    measure: gained(miner, "default:sapling") > 0
    random: {test: enumeration, trials: 100}
    accept: {probability: 0.2}
  gravel drops one thing:
    trigger: mine("default:gravel")
    measure: gained(miner, "default:flint") + gained(miner, "default:gravel")
    random: {test: enumeration, trials: 20}
    accept: {outcomes: [1]}
  leaves drop one thing:
    trigger: mine("default:leaves")
    measure: gained(miner, "default:sapling") + gained(miner, "default:leaves")
    random: {test: enumeration, trials: 20}
    accept: {outcomes: [1]}
  coal: {trigger: 'mine("default:stone_with_coal")', measure: 'gained(miner, "default:coal_lump")', accept: {equals: 2}}
  clay: {trigger: 'mine("default:clay")', measure: 'gained(miner, "default:clay_lump")', accept: {equals: 6}}
regression:
  iron: {trigger: 'mine("default:stone_with_iron")', measure: 'gained(miner, "default:iron_lump")'}
  jungle saplings: {measure: 'chance("default:jungleleaves", "default:junglesapling")'}
  gravel falls: {measure: 'minetest.get_item_group("default:gravel", "falling_node")'}
may_change:
  - items/default:gravel/drop
  - items/default:leaves/drop
  - items/default:stone_with_coal/drop
  - items/default:clay/drop
