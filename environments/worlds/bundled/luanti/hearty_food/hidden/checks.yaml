fixture: |
  function eat(item, hp)
    local eater = player({hp = hp, wield = item})
    use(eater)
    return eater:get_hp(), eater:get_wielded_item():get_count()
  end
criteria:
  apple stack: {measure: 'ItemStack("default:apple"):get_stack_max()', accept: {equals: 16}}
  bread stack: {measure: 'ItemStack("farming:bread"):get_stack_max()', accept: {equals: 8}}
  apple heals: {trigger: 'hp = eat("default:apple", 4)', measure: hp, accept: {equals: 9}}
  bread heals: {trigger: 'hp = eat("farming:bread", 4)', measure: hp, accept: {equals: 12}}
  mushroom heals: {trigger: 'hp = eat("flowers:mushroom_brown", 4)', measure: hp, accept: {equals: 7}}
  one apple is used: {trigger: '_, left = eat("default:apple 5", 4)', measure: left, accept: {equals: 4}}
  the last apple is used: {trigger: '_, left = eat("default:apple", 4)', measure: left, accept: {equals: 0}}
  one loaf is used: {trigger: '_, left = eat("farming:bread 2", 4)', measure: left, accept: {equals: 1}}
  health is capped: {after: [bread heals], trigger: 'hp = eat("farming:bread", 18)', measure: hp, accept: {equals: 20}}
regression:
  blueberries: {measure: 'eat("default:blueberries", 4)'}
  red mushroom: {measure: 'eat("flowers:mushroom_red", 10)'}
  baking: {measure: 'cook("farming:flour")'}
  placing an apple: {measure: 'node(place(player(), "default:apple", at()))'}
may_change:
  - items/default:apple/on_use
  - items/default:apple/stack_max
  - items/farming:bread/on_use
  - items/farming:bread/stack_max
  - items/flowers:mushroom_brown/on_use
