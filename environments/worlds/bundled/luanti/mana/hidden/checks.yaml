fixture: |
  mage = player({pos = at(0, 0, -3)})
  function have(what, who) return (who or mage):get_meta():get_int("mana:" .. what) end
  function grant(mana, xp, who)
    local meta = (who or mage):get_meta()
    meta:set_int("mana:mana", mana)
    meta:set_int("mana:xp", xp or 0)
  end
  function cast(spell, target, who) (who or mage):set_wielded_item("mana:" .. spell) use(who or mage, target) end
  function altar(x)
    set(at(x, -1, 0), "default:mese")
    place(player(), "mana:altar", at(x))
    for _, side in ipairs({{1, 0}, {-1, 0}, {0, 1}, {0, -1}}) do set(at(x + side[1], 0, side[2]), "default:obsidian") end
  end
criteria:
  starts with twenty: {trigger: 'a = have("mana") grant(0) mage:rejoin()', measure: 'a, have("mana")', accept: {equals: [20, 0]}}
  mana returns: {fixture: grant(0), trigger: advance(20), measure: 'have("mana")', accept: {min: 9, max: 10}}
  levels raise the cap:
    after: [mana returns]
    fixture: second, third = player(), player() grant(15, 29) grant(15, 30, second) grant(15, 90, third)
    trigger: advance(120)
    measure: have("mana"), have("mana", second), have("mana", third)
    accept: {equals: [20, 40, 60]}
  altars speed it up once:
    fixture: altar(-2) altar(2) far = player({pos = at(0, 0, 7)}) advance(2) grant(0, 90) grant(0, 90, far)
    trigger: advance(20)
    measure: have("mana"), have("mana", far)
    accept: {equals: [30, 10]}
  a broken altar stops working:
    after: [altars speed it up once]
    fixture: altar(0) advance(4)
    trigger: dig(player({wield = "default:pick_diamond"}), at(1)) advance(2) grant(0, 90) advance(20)
    measure: have("mana")
    accept: {equals: 10}
  mending grows with the level:
    fixture: grant(20, 25) mage:set_hp(2)
    trigger: cast("mend") a = mage:get_hp() cast("mend")
    measure: a, mage:get_hp(), have("mana"), have("xp")
    accept: {equals: [6, 12, 4, 41]}
  a refused spell is free:
    after: [mending grows with the level]
    trigger: cast("mend") cast("bolt") cast("ward") a = have("mana") grant(7) mage:set_hp(5) cast("mend")
    measure: a, have("mana"), have("xp"), mage:get_hp()
    accept: {equals: [20, 7, 0, 5]}
  bolts have a cooldown:
    fixture: foe = player({pos = at()})
    trigger: cast("bolt", foe) advance(1) cast("bolt", foe) a = foe:get_hp() advance(2.5) cast("bolt", foe)
    measure: a, foe:get_hp(), have("xp")
    accept: {equals: [16, 12, 10]}
  each caster has their own:
    after: [bolts have a cooldown]
    fixture: foe = player({pos = at()})
    trigger: cast("bolt", foe) cast("bolt", mage, foe)
    measure: foe:get_hp(), mage:get_hp()
    accept: {equals: [16, 16]}
  a ward spends mana:
    after: [bolts have a cooldown]
    fixture: grant(30, 30) foe = player({pos = at()})
    trigger: cast("ward") cast("bolt", mage, foe) punch(player({wield = "default:sword_wood"}), mage)
    measure: mage:get_hp(), have("mana")
    accept: {equals: [20, 8]}
  a ward covers what it can:
    after: [a ward spends mana]
    fixture: grant(15, 30)
    trigger: cast("ward") mage:set_hp(14, {type = "fall"})
    measure: mage:get_hp(), have("mana")
    accept: {equals: [16, 1]}
  a ward ends, and lets healing through:
    after: [a ward spends mana]
    fixture: grant(40, 30) mage:set_hp(10)
    trigger: cast("ward") cast("mend") advance(18) mage:set_hp(mage:get_hp() - 3) a = mage:get_hp() advance(4) mage:set_hp(a - 3)
    measure: a, mage:get_hp()
    accept: {equals: [16, 13]}
  death:
    fixture: grant(12, 70)
    trigger: cast("ward") mage:set_hp(3) mage:set_hp(0) mage:respawn() a, b = have("mana"), have("xp") grant(20, 30) mage:set_hp(15)
    measure: a, b, mage:get_hp()
    accept: {equals: [0, 30, 15]}
  an altar needs its mese:
    after: [altars speed it up once]
    fixture: altar(0) dig(player({wield = "default:pick_diamond"}), at(0, -1, 0)) advance(2) grant(0, 90)
    trigger: advance(20)
    measure: have("mana")
    accept: {equals: 10}
  every spell needs its mana:
    after: [bolts have a cooldown, a ward spends mana]
    fixture: foe = player({pos = at()})
    trigger: grant(4, 30) cast("bolt", foe) a = have("xp") grant(9, 30) cast("ward")
    measure: foe:get_hp(), a, have("mana"), have("xp")
    accept: {equals: [20, 30, 9, 30]}
regression:
  sword: {trigger: 'punch(player({wield = "default:sword_steel"}), mage)', measure: 'mage:get_hp()'}
  apple: {trigger: 'mage:set_hp(5) mage:set_wielded_item("default:apple") use(mage)', measure: 'mage:get_hp()'}
