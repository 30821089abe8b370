fixture: |
  T, F, B, I = "berry_pie:tin", "farming:flour", "default:blueberries", "default:tin_ingot"
  eater = player({hp = 6})
  function eat(item)
    eater:set_wielded_item(item)
    use(eater)
  end
criteria:
  pie exists: {measure: 'minetest.registered_items["berry_pie:pie"] ~= nil', accept: {equals: true}}
  pie stack: {measure: 'ItemStack("berry_pie:pie"):get_stack_max()', accept: {equals: 4}}
  tin recipe: {measure: 'craft({I, "", I}, {"", I, ""})', accept: {equals: "berry_pie:tin 2"}}
  raw recipe: {measure: 'craft({T, F}, {B, B})', accept: {equals: "berry_pie:raw"}}
  any arrangement: {after: [raw recipe], measure: 'craft({B, "", T}, {}, {F, B})', accept: {equals: "berry_pie:raw"}}
  one berry is too few: {after: [raw recipe], measure: 'craft({T, F}, {B})', accept: {equals: ""}}
  baking: {measure: 'cook("berry_pie:raw")', accept: {equals: ["berry_pie:pie", 12]}}
  pie heals: {after: [pie exists], trigger: 'eat("berry_pie:pie")', measure: 'eater:get_hp()', accept: {equals: 15}}
  last pie leaves a tin:
    trigger: eat("berry_pie:pie")
    measure: gained(eater, "berry_pie:pie"), gained(eater, T)
    accept: {equals: [0, 1]}
  a stack leaves a tin:
    trigger: eat("berry_pie:pie 3")
    measure: gained(eater, "berry_pie:pie"), gained(eater, T)
    accept: {equals: [2, 1]}
  raw pie harms: {trigger: 'eat("berry_pie:raw")', measure: 'eater:get_hp(), gained(eater, T)', accept: {equals: [4, 1]}}
regression:
  bread: {measure: 'cook(F)'}
  berries: {trigger: 'eat(B)', measure: 'eater:get_hp()'}
visuals:
  - file: textures/berry_pie_pie.png
    category: [default_apple.png, default_blueberries.png, farming_bread.png, farming_flour.png, "flowers_mushroom_*.png", "default_*_lump.png"]
