fixture: |
  function digs(tool, name)
    local miner, count = player({wield = tool}), 0
    while count < 2000 and miner:get_wielded_item():get_name() == tool do
      dig(miner, set(at(), name))
      count = count + 1
    end
    return count
  end
  function harm(tool)
    local victim = player({pos = at()})
    punch(player({wield = tool}), victim)
    return 20 - victim:get_hp()
  end
criteria:
  sword interval:
    measure: ItemStack("default:sword_steel"):get_tool_capabilities().full_punch_interval
    accept: {equals: 0.6}
  sword damage: {trigger: 'dealt = harm("default:sword_steel")', measure: dealt, accept: {equals: 8}}
  pickaxe life on stone: {trigger: 'n = digs("default:pick_steel", "default:stone")', measure: n, accept: {near: 360, within: 2}}
  pickaxe life on obsidian: {trigger: 'n = digs("default:pick_steel", "default:obsidian")', measure: n, accept: {near: 40, within: 1}}
  axe on logs: {measure: 'dig_time("default:axe_steel", "default:tree")', accept: {near: 0.35, within: 0.002}}
  axe on pine: {measure: 'dig_time("default:axe_steel", "default:pine_tree")', accept: {near: 0.25, within: 0.002}}
  axe on bush stems: {measure: 'dig_time("default:axe_steel", "default:bush_stem")', accept: {near: 0.35, within: 0.002}}
regression:
  pickaxe speed: {measure: 'dig_time("default:pick_steel", "default:stone"), dig_time("default:pick_steel", "default:obsidian")'}
  pickaxe reach: {measure: 'dig_time("default:pick_steel", "default:diamondblock")'}
  pickaxe damage: {measure: 'harm("default:pick_steel")'}
  axe life: {measure: 'digs("default:axe_steel", "default:tree")'}
  sword on leaves: {measure: 'dig_time("default:sword_steel", "default:leaves")'}
  bronze sword: {measure: 'harm("default:sword_bronze")'}
may_change:
  - items/default:pick_steel/tool_capabilities/groupcaps/cracky/uses
  - items/default:pick_steel/tool_capabilities/punch_attack_uses
  - items/default:axe_steel/tool_capabilities/groupcaps/choppy/times
  - items/default:sword_steel/tool_capabilities/damage_groups/fleshy
  - items/default:sword_steel/tool_capabilities/full_punch_interval
