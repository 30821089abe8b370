fixture: |
  builder = player({wield = "default:pick_diamond"})
  function row(names, z)
    local x = -7
    for name in names:gmatch("%S+") do
      place(player(), "power:" .. name, at(x, 0, z))
      x = x + 1
    end
  end
  function spot(index, z) return at(index - 8, 0, z) end
  function stock(index, list, item)
    minetest.get_meta(spot(index)):get_inventory():set_stack(list, 1, item)
    local told = minetest.registered_nodes[node(spot(index))].on_metadata_inventory_put
    if told then told(spot(index), list, 1, ItemStack(item), builder) end
  end
  function fuel(index, item) stock(index, "fuel", item or "default:coal_lump") end
  -- The task does not say which tool digs these nodes.
  function cut(pos) minetest.registered_nodes[node(pos)].on_dig(pos, minetest.get_node(pos), builder) end
  function count(index, list) return minetest.get_meta(spot(index)):get_inventory():get_stack(list, 1):get_count() end
  function charge(index) return minetest.get_meta(spot(index)):get_int("charge") end
  function lit() return #minetest.find_nodes_in_area(at(-8, -2, -4), at(7, 2, 4), "power:lamp_on") end
criteria:
  a lamp lights through cables:
    fixture: row("generator cable cable lamp") advance(2) a = lit()
    trigger: fuel(1) advance(3)
    measure: a, lit()
    accept: {equals: [0, 1]}
  only faces connect:
    after: [a lamp lights through cables]
    fixture: row("generator cable") place(player(), "power:lamp", spot(3, 1)) row("lamp", 2)
    trigger: fuel(1) advance(3)
    measure: lit()
    accept: {equals: 0}
  fuel runs out:
    after: [a lamp lights through cables]
    fixture: row("generator lamp") fuel(1, "default:wood 2")
    trigger: advance(4) a = count(1, "fuel") advance(8) b = lit() advance(6)
    measure: a, b, lit(), count(1, "fuel")
    accept: {equals: [1, 1, 0, 0]}
  supply limits the lamps:
    after: [a lamp lights through cables]
    fixture: row("generator lamp lamp lamp lamp lamp lamp lamp")
    trigger: fuel(1) advance(4)
    measure: lit()
    accept: {equals: 5}
  generators add up:
    after: [supply limits the lamps]
    fixture: row("generator lamp lamp lamp lamp lamp lamp lamp generator")
    trigger: fuel(1) fuel(9) advance(4)
    measure: lit()
    accept: {equals: 7}
  grinding:
    fixture: row("generator cable grinder") stock(3, "src", "default:cobble 9")
    trigger: fuel(1) advance(14.5)
    measure: count(3, "src"), minetest.get_meta(spot(3)):get_inventory():get_stack("dst", 1):to_string()
    accept: {equals: [6, "default:gravel 3"]}
  lamps come first:
    after: [grinding, a lamp lights through cables]
    fixture: row("generator grinder lamp lamp lamp") stock(2, "src", "default:cobble 9")
    trigger: fuel(1) advance(12)
    measure: lit(), count(2, "dst")
    accept: {equals: [3, 0]}
  the surplus is stored:
    fixture: row("generator lamp grinder battery") fuel(1) advance(3)
    trigger: a = charge(4) advance(5)
    measure: charge(4) - a
    accept: {equals: 40}
  batteries fill up:
    after: [the surplus is stored]
    fixture: row("generator battery battery")
    trigger: fuel(1) advance(35)
    measure: charge(2), charge(3)
    accept: {equals: [100, 100]}
  batteries make up a shortfall:
    after: [grinding]
    fixture: row("generator lamp lamp lamp grinder battery") stock(5, "src", "default:cobble 9") minetest.get_meta(spot(6)):set_int("charge", 80) fuel(1) advance(3)
    trigger: a = charge(6) advance(8)
    measure: a - charge(6), count(5, "dst")
    accept: {equals: [16, 2]}
  a battery alone runs down:
    fixture: row("battery lamp") minetest.get_meta(spot(1)):set_int("charge", 21)
    trigger: advance(5) a = lit() advance(10)
    measure: a, lit(), charge(1)
    accept: {equals: [1, 0, 1]}
  cutting and mending:
    after: [a lamp lights through cables]
    fixture: row("generator cable cable lamp") fuel(1) advance(3)
    trigger: cut(spot(3)) advance(2.25) a = lit() place(player(), "power:cable", spot(3)) advance(2.25)
    measure: a, lit()
    accept: {equals: [0, 1]}
  every face connects:
    after: [a lamp lights through cables]
    fixture: |
      row("generator")
      for _, offset in ipairs({{0, 1, 0}, {0, -1, 0}, {0, 0, 1}, {0, 0, -1}}) do
        local pos = vector.offset(spot(1), unpack(offset))
        minetest.remove_node(pos)
        place(player(), "power:lamp", pos)
      end
    trigger: fuel(1) advance(3)
    measure: lit()
    accept: {equals: 4}
  only cobblestone is ground:
    after: [grinding, the surplus is stored]
    fixture: row("generator grinder battery") stock(2, "src", "default:dirt 9") fuel(1) advance(3)
    trigger: a = charge(3) advance(5)
    measure: count(2, "src"), count(2, "dst"), charge(3) - a
    accept: {equals: [9, 0, 50]}
regression:
  furnace fuel: {measure: 'burn_time("default:coal_lump"), cook("default:cobble")'}
