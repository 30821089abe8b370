wrong: {old: ' and player:get_hp() > 1', new: '', fails: never kills}
subtle: {old: 'math.random() < 0.4', new: 'math.random() < 0.41', fails: dagger chance}
side-effect:
  old: 'stack:get_name() == "flowers:mushroom_red"'
  new: 'stack:get_name():find("mushroom")'
  fails: brown mushroom
