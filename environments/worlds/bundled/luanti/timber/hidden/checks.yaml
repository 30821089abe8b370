fixture: |
  T, logger = "default:tree", player({wield = "default:axe_steel"})
  function trunk(height, x, name)
    for y = 0, height - 1 do set(at(x or 0, y - 3, 0), name or T) end
  end
  function chop(y) dig(logger, at(0, (y or 0) - 3, 0)) advance(2) end
  function standing(name) return #minetest.find_nodes_in_area(at(-8, -4, -8), at(7, 11, 7), name or T) end
criteria:
  fells a trunk: {fixture: trunk(6), trigger: chop(), measure: 'standing(), gained(logger, T)', accept: {equals: [0, 6]}}
  leaves the stump: {after: [fells a trunk], fixture: trunk(6), trigger: chop(2), measure: standing(), accept: {equals: 2}}
  follows corners:
    after: [fells a trunk]
    fixture: trunk(3) set(at(1, 0, 1), T) set(at(2, 1, 2), T) set(at(4, 1, 2), T)
    trigger: chop()
    measure: standing(), node(at(4, 1, 2))
    accept: {equals: [1, "default:tree"]}
  not through lower logs:
    after: [fells a trunk]
    fixture: trunk(4) trunk(1, 1) trunk(4, 2)
    trigger: chop(1)
    measure: standing()
    accept: {equals: 6}
  same kind only:
    after: [fells a trunk]
    fixture: trunk(4, 0, "default:pine_tree") trunk(4, 1)
    trigger: chop()
    measure: standing("default:pine_tree"), standing()
    accept: {equals: [0, 4]}
  at most twelve:
    fixture: trunk(8) trunk(8, 1)
    trigger: chop()
    measure: standing(), gained(logger, T)
    accept: {equals: [4, 12]}
  wears for each log:
    after: [fells a trunk]
    fixture: trunk(6)
    trigger: chop()
    measure: logger:get_wielded_item():get_wear()
    accept: {near: 2184, within: 12}
  stops when the axe breaks:
    after: [fells a trunk]
    fixture: trunk(8) logger:set_wielded_item("default:axe_steel 1 64600")
    trigger: chop()
    measure: standing(), held(logger, "default:axe_steel")
    accept: {equals: [5, 0]}
  needs an axe:
    after: [fells a trunk]
    fixture: trunk(4) logger:set_wielded_item("default:pick_steel")
    trigger: chop()
    measure: standing()
    accept: {equals: 3}
  sneaking:
    after: [fells a trunk]
    fixture: trunk(4) logger:set_player_control({sneak = true})
    trigger: chop()
    measure: standing()
    accept: {equals: 3}
  placed logs stay:
    after: [fells a trunk]
    fixture: trunk(3) builder = player() place(builder, T, at(1, -3, 0)) place(builder, T, at(1, -2, 0))
    trigger: dig(logger, at(1, -3, 0)) advance(2) a = standing() chop()
    measure: a, standing()
    accept: {equals: [4, 1]}
  protected logs stay:
    after: [fells a trunk]
    fixture: |
      trunk(5)
      local open, top = minetest.is_protected, at(0, 1, 0)
      minetest.is_protected = function(pos, name) return vector.equals(pos, top) or open(pos, name) end
    trigger: chop()
    measure: standing()
    accept: {equals: 1}
regression:
  planks: {fixture: 'trunk(4, 0, "default:wood")', trigger: chop(), measure: 'standing("default:wood"), logger:get_wielded_item():get_wear()'}
  by hand: {fixture: 'trunk(3) logger:set_wielded_item("")', trigger: chop(), measure: standing()}
