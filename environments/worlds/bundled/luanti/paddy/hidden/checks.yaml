fixture: |
  farmer = player()
  function put(name, x, y, z) return place(player(), "paddy:" .. name, at(x, y, z)) end
  function get(key, x, y, z) return minetest.get_meta(at(x, y, z)):get_int(key) end
  function soil(x, moisture, nutrients, z)
    local meta = minetest.get_meta(put("soil", x, -1, z))
    meta:set_int("moisture", moisture or meta:get_int("moisture"))
    meta:set_int("nutrients", nutrients or meta:get_int("nutrients"))
  end
  function sow(x) farmer:set_wielded_item("paddy:seed") rightclick(farmer, at(x, -1, 0)) end
  function works(pipes, water, z)
    put("sprinkler", 0, 0, z)
    for x = 1, pipes do put("pipe", -x, 0, z) end
    minetest.get_meta(put("tank", -pipes - 1, 0, z)):set_int("water", water)
  end
criteria:
  filling the tank:
    fixture: put("tank", 0, 0, 0)
    trigger: |
      left = {}
      for index = 1, 3 do
        farmer:set_wielded_item("bucket:bucket_water")
        rightclick(farmer, at())
        left[index] = farmer:get_wielded_item():get_name()
      end
    measure: get("water", 0, 0, 0), left
    accept: {equals: [80, ["bucket:bucket_empty", "bucket:bucket_empty", "bucket:bucket_water"]]}
  soil dries: {fixture: 'soil(0, 7) soil(2)', trigger: advance(40), measure: 'get("moisture", 0, -1), get("moisture", 2, -1), get("nutrients", 2, -1)', accept: {equals: [3, 0, 6]}}
  sprinklers have a range:
    fixture: works(1, 50) soil(2, 0, 6, 2) soil(3)
    trigger: advance(10)
    measure: get("moisture", 2, -1, 2) >= 9, get("moisture", 3, -1), get("water", -2)
    accept: {equals: [true, 0, 49]}
  pipes have a reach:
    after: [sprinklers have a range]
    fixture: works(4, 50, -4) soil(1, 0, 6, -4) works(5, 50, 4) soil(1, 0, 6, 4)
    trigger: advance(20)
    measure: get("moisture", 1, -1, -4) > 0, get("moisture", 1, -1, 4)
    accept: {equals: [true, 0]}
  water is not wasted:
    after: [sprinklers have a range]
    fixture: works(1, 50) soil(1) soil(2)
    trigger: advance(100)
    measure: get("water", -2)
    accept: {equals: 46}
  the tank runs dry:
    after: [sprinklers have a range]
    fixture: works(1, 1) soil(1) soil(2)
    trigger: advance(20)
    measure: get("water", -2), math.min(get("moisture", 1, -1), get("moisture", 2, -1)), math.max(get("moisture", 1, -1), get("moisture", 2, -1)) > 5
    accept: {equals: [0, 0, true]}
  planting:
    fixture: soil(0) set(at(2, -1, 0), "default:dirt")
    trigger: sow(0) a = held(farmer, "paddy:seed") sow(2)
    measure: node(at(0)), a, node(at(2)), held(farmer, "paddy:seed")
    accept: {equals: ["paddy:rice_1", 0, air, 1]}
  growth uses nutrients:
    after: [planting]
    fixture: soil(0, 10) sow(0)
    trigger: advance(20) a = node(at()) advance(40)
    measure: a, node(at()), get("nutrients", 0, -1)
    accept: {equals: ["paddy:rice_3", "paddy:rice_4", 3]}
  growth needs both:
    after: [growth uses nutrients]
    fixture: soil(0, 10, 1) sow(0) soil(2, 2) sow(2)
    trigger: advance(20)
    measure: node(at(0)), node(at(2))
    accept: {equals: ["paddy:rice_2", "paddy:rice_1"]}
  drought kills unripe rice:
    after: [planting]
    fixture: soil(0) sow(0) soil(2) set(at(2), "paddy:rice_4")
    trigger: advance(20) a = node(at()) advance(20)
    measure: a, node(at()), node(at(2))
    accept: {equals: ["paddy:rice_1", "paddy:withered", "paddy:rice_4"]}
  rain in time starts the count again:
    after: [drought kills unripe rice]
    fixture: soil(0, 0, 0) sow(0) advance(20)
    trigger: minetest.get_meta(at(0, -1, 0)):set_int("moisture", 2) advance(30)
    measure: node(at())
    accept: {equals: "paddy:rice_1"}
  harvest:
    trigger: for x, name in ipairs({"rice_4", "rice_2", "withered"}) do soil(x) dig(farmer, set(at(x), "paddy:" .. name)) end
    measure: gained(farmer, "paddy:grain"), gained(farmer, "paddy:seed"), gained(farmer, "paddy:withered")
    accept: {equals: [3, 2, 0]}
  moist fallow soil recovers:
    fixture: soil(0, 10, 1) soil(2, 0, 1) soil(4, 10, 5)
    trigger: advance(30)
    measure: get("nutrients", 0, -1), get("nutrients", 2, -1), get("nutrients", 4, -1)
    accept: {equals: [4, 1, 6]}
  from bucket to grain:
    after: [filling the tank, growth uses nutrients, harvest]
    fixture: works(2, 0) soil(1) sow(1) farmer:set_wielded_item("bucket:bucket_water")
    trigger: rightclick(farmer, at(-3)) advance(60) dig(farmer, at(1))
    measure: gained(farmer, "paddy:grain")
    accept: {equals: 3}
  only the level below is watered:
    after: [sprinklers have a range]
    fixture: works(1, 50) put("soil", 1, -2, 1) put("soil", 2, 0, 0)
    trigger: advance(20)
    measure: get("moisture", 1, -2, 1), get("moisture", 2, 0, 0), get("water", -2)
    accept: {equals: [0, 0, 50]}
regression:
  pouring water: {trigger: 'farmer:set_wielded_item("bucket:bucket_water") rightclick(farmer, set(at(0, -1, 0), "default:stone"))', measure: node(at())}
