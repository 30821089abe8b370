fixture: |
  F, gardener = "compost:fertiliser", player()
  function bin(x) return place(gardener, "compost:bin", at(x)) end
  function level(x) return minetest.get_meta(at(x)):get_int("level") end
  function give(item, times, x)
    gardener:set_wielded_item(item)
    for _ = 1, times or 1 do rightclick(gardener, at(x)) end
    return gardener:get_wielded_item():get_count()
  end
  function fertilise(name)
    set(at(0, -1, 0), "farming:soil_wet")
    gardener:set_wielded_item(F .. " 3")
    use(gardener, set(at(), name))
    return node(at()), held(gardener, F)
  end
criteria:
  saplings fill it: {fixture: bin(), trigger: 'left = give("default:pine_sapling 9", 3)', measure: 'level(), left', accept: {equals: [3, 6]}}
  leaves sometimes do:
    trigger: minetest.remove_node(at()) bin() give("default:leaves")
    measure: level() == 1
    random: {test: boundary, threshold: 0.3}
  leaves are always used:
    trigger: minetest.remove_node(at()) bin() left = give("default:aspen_leaves 4")
    measure: left
    random: {test: enumeration, trials: 10}
    accept: {outcomes: [3]}
  refuses other items: {after: [saplings fill it], fixture: bin(), trigger: 'left = give("default:coal_lump 4")', measure: 'level(), left', accept: {equals: [0, 4]}}
  refuses when full: {fixture: bin(), trigger: 'left = give("default:sapling 9", 7)', measure: 'level(), left', accept: {equals: [5, 4]}}
  ripens in 20 s:
    after: [saplings fill it]
    fixture: bin() give("default:sapling 5", 5)
    trigger: advance(18) a = node(at()) give("default:sapling") advance(4)
    measure: a, node(at())
    accept: {equals: ["compost:bin", "compost:ready"]}
  only when full:
    after: [ripens in 20 s]
    fixture: bin(0) bin(3) give("default:sapling 4", 4, 0) give("default:sapling 5", 5, 3)
    trigger: advance(60)
    measure: node(at(0)), node(at(3))
    accept: {equals: ["compost:bin", "compost:ready"]}
  water halves the time:
    after: [ripens in 20 s]
    fixture: bin(0) bin(4) set(at(1), "default:water_source") set(at(5, 1, 0), "default:water_source") give("default:sapling 5", 5, 0) give("default:sapling 5", 5, 4)
    trigger: advance(12)
    measure: node(at(0)), node(at(4))
    accept: {equals: ["compost:ready", "compost:bin"]}
  emptying:
    after: [ripens in 20 s]
    fixture: bin() give("default:sapling 5", 5) advance(22)
    trigger: give("") advance(30)
    measure: gained(gardener, F), node(at()), level()
    accept: {equals: [2, "compost:bin", 0]}
  digging when ready:
    after: [ripens in 20 s]
    fixture: bin() give("default:sapling 5", 5) advance(22)
    trigger: dig(gardener, at())
    measure: gained(gardener, F), gained(gardener, "compost:bin")
    accept: {equals: [2, 1]}
  fertiliser advances wheat: {measure: 'fertilise("farming:wheat_3")', accept: {equals: ["farming:wheat_5", 2]}}
  up to ripe:
    after: [fertiliser advances wheat]
    measure: '{fertilise("farming:wheat_7")}, {fertilise("farming:wheat_8")}, {fertilise("farming:cotton_2")}'
    accept: {equals: [["farming:wheat_8", 2], ["farming:wheat_8", 3], ["farming:cotton_2", 3]]}
  water above or below counts, if it is a source:
    after: [water halves the time]
    fixture: |
      bin(-4) bin(0) bin(4)
      set(at(-4, 1, 0), "default:water_source") set(at(0, -1, 0), "default:water_source") set(at(5), "default:water_flowing")
      for x = -4, 4, 4 do give("default:sapling 5", 5, x) end
    trigger: advance(8) a = node(at(0)) advance(4)
    measure: a, node(at(-4)), node(at(0)), node(at(4))
    accept: {equals: ["compost:bin", "compost:ready", "compost:ready", "compost:bin"]}
  digging before then:
    fixture: bin() give("default:sapling 2", 2)
    trigger: dig(gardener, at())
    measure: gained(gardener, F), gained(gardener, "compost:bin")
    accept: {equals: [0, 1]}
regression:
  planting a sapling: {fixture: 'set(at(0, -1, 0), "default:dirt")', measure: 'node(place(gardener, "default:sapling", at()))'}
