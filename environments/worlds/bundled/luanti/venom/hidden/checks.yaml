fixture: |
  victim, thief = player({pos = at()}), player({wield = "venom:dagger"})
  function take(item)
    victim:set_wielded_item(item)
    use(victim)
  end
  function poison()
    take("flowers:mushroom_red")
    victim:set_hp(20)
  end
  function speed() return victim:get_physics_override().speed end
  function stab()
    victim = player({pos = at()})
    punch(thief, victim)
    advance(0.25)
  end
criteria:
  dagger damage: {trigger: stab(), measure: 'victim:get_hp()', accept: {equals: 18}}
  dagger chance: {trigger: stab(), measure: speed() < 1, random: {test: boundary, threshold: 0.4}}
  other weapons do not poison:
    after: [dagger chance]
    fixture: thief:set_wielded_item("default:sword_steel")
    trigger: stab()
    measure: speed() < 1
    random: {test: enumeration, trials: 5}
    accept: {probability: 0}
  mushroom poisons:
    trigger: take("flowers:mushroom_red") advance(0.5)
    measure: victim:get_hp(), speed()
    accept: {equals: [15, 0.6]}
  damage over time:
    after: [mushroom poisons]
    trigger: poison() advance(1.5) a = victim:get_hp() advance(3.5) b = victim:get_hp() advance(20)
    measure: a, b, victim:get_hp()
    accept: {equals: [20, 18, 15]}
  wears off: {after: [mushroom poisons], trigger: poison() advance(9) a = speed() advance(2), measure: 'a, speed()', accept: {equals: [0.6, 1]}}
  never kills:
    after: [mushroom poisons]
    trigger: poison() victim:set_hp(3) advance(12)
    measure: victim:get_hp()
    accept: {equals: 1}
  restarts without stacking:
    after: [damage over time]
    trigger: poison() advance(4.25) poison() advance(5) a = victim:get_hp() advance(20)
    measure: a, victim:get_hp()
    accept: {equals: [18, 15]}
  antidote cures:
    after: [mushroom poisons]
    trigger: poison() advance(3) take("venom:antidote 2") advance(10)
    measure: victim:get_hp(), speed(), held(victim, "venom:antidote")
    accept: {equals: [19, 1, 1]}
  immunity lasts 30 s:
    after: [antidote cures]
    trigger: take("venom:antidote") advance(28) poison() advance(3) a = victim:get_hp() poison() advance(3)
    measure: a, victim:get_hp()
    accept: {equals: [20, 19]}
  death cures:
    after: [mushroom poisons]
    trigger: poison() advance(1) victim:set_hp(0) victim:respawn() advance(5)
    measure: victim:get_hp(), speed()
    accept: {equals: [20, 1]}
  rejoining does not cure:
    after: [damage over time]
    trigger: poison() advance(4.5) victim:rejoin() advance(0.5) a = speed() advance(20)
    measure: a, victim:get_hp()
    accept: {equals: [0.6, 15]}
regression:
  brown mushroom: {trigger: 'victim:set_hp(10) take("flowers:mushroom_brown") advance(5)', measure: 'victim:get_hp(), speed()'}
  sword: {trigger: 'punch(player({wield = "default:sword_steel"}), victim) advance(5)', measure: 'victim:get_hp()'}
may_change: ["items/flowers:mushroom_red/on_use"]
