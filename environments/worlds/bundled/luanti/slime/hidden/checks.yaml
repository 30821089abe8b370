fixture: |
  hunter, B = player({wield = "default:sword_steel"}), "slime:ball"
  function hatch()
    rightclick(player({wield = "slime:egg"}), set(at(0, -1, 0), "default:stone"))
    return entities("slime:slime")[1]
  end
  function hunt()
    empty(hunter)
    hunter:set_wielded_item("default:sword_steel")
    local slime = minetest.add_entity(at(), "slime:slime")
    punch(hunter, slime)
    punch(hunter, slime)
  end
criteria:
  slime exists: {measure: 'minetest.registered_entities["slime:slime"] ~= nil', accept: {equals: true}}
  health: {after: [slime exists], measure: 'minetest.add_entity(at(), "slime:slime"):get_hp()', accept: {equals: 10}}
  egg hatches one: {trigger: slime = hatch(), measure: '#entities("slime:slime"), slime:get_pos().y > at().y - 0.6', accept: {equals: [1, true]}}
  egg is used:
    fixture: hunter:set_wielded_item("slime:egg 3")
    trigger: rightclick(hunter, set(at(), "default:stone"))
    measure: held(hunter, "slime:egg")
    accept: {equals: 2}
  falls:
    after: [slime exists]
    trigger: slime = minetest.add_entity(at(0, 9, 0), "slime:slime") advance(0.25)
    measure: slime:get_acceleration().y < 0 or slime:get_velocity().y < 0
    accept: {equals: true}
  wounded:
    after: [egg hatches one]
    fixture: slime = hatch()
    trigger: punch(hunter, slime)
    measure: slime:get_hp(), gained(hunter, B)
    accept: {equals: [4, 0]}
  dies: {after: [slime exists], trigger: hunt(), measure: '#entities("slime:slime")', accept: {equals: 0}}
  drops one to three:
    after: [dies]
    trigger: hunt()
    measure: gained(hunter, B)
    random: {test: enumeration, trials: 12}
    accept: {outcomes: [1, 2, 3]}
  numbers are equally likely:
    after: [dies]
    trigger: hunt()
    measure: gained(hunter, B) == 2
    random: {test: sample, trials: 400}
    accept: {probability: 0.3333}
  block recipe: {measure: 'craft({B, B}, {B, B})', accept: {equals: "slime:block"}}
  block groups:
    measure: minetest.get_item_group("slime:block", "bouncy"), minetest.get_item_group("slime:block", "fall_damage_add_percent")
    accept: {equals: [80, -100]}
  one is as likely too:
    after: [dies]
    trigger: hunt()
    measure: gained(hunter, B) == 1
    random: {test: sample, trials: 400}
    accept: {probability: 0.3333}
regression:
  clay block: {measure: 'local C = "default:clay_lump" return craft({C, C}, {C, C})'}
