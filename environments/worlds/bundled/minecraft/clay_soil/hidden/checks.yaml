fixture: forceload add 0 0
criteria:
  dirt drops itself:
    fixture: setblock 0 0 0 minecraft:dirt
    trigger: &mine |
      kill @e[type=minecraft:item]
      loot spawn 0 1 0 mine 0 0 0
    measure: &dirt 'execute if entity @e[type=minecraft:item,nbt={Item:{id:"minecraft:dirt"}}]'
    accept: {equals: true}
  clay a quarter of the time:
    fixture: setblock 0 0 0 minecraft:dirt
    trigger: *mine
    measure: &clay 'execute if entity @e[type=minecraft:item,nbt={Item:{id:"minecraft:clay_ball"}}]'
    random: {test: sample, trials: 400}
    accept: {probability: 0.25}
  no clay from coarse dirt:
    fixture: setblock 0 0 0 minecraft:coarse_dirt
    trigger: *mine
    measure: *clay
    random: {test: sample, trials: 100}
    accept: {probability: 0}
regression:
  grass drops dirt: {fixture: setblock 0 0 0 minecraft:grass_block, trigger: *mine, measure: *dirt}
