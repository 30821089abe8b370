wrong: {old: 'moisture < 5 and watered', new: 'watered', fails: water is not wasted}
subtle: {old: 'crop:get_int("drought") + 1 or 0)', new: 'crop:get_int("drought") + 1 or crop:get_int("drought"))', fails: rain in time starts the count again}
side-effect:
  new: 'minetest.override_item("default:dirt", {on_construct = tend, drop = "paddy:soil"})'
  fails: items/default:dirt/drop
deep: {old: 'vector.offset(pos, 2, 1, 2)', new: 'vector.offset(pos, 2, 2, 2)', fails: only the level below is watered}
