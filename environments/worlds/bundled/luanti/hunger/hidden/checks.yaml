fixture: |
  diner = player()
  function food(who) return (who or diner):get_meta():get_int("hunger:food") end
  function feed(level, hp) diner:get_meta():set_int("hunger:food", level) diner:set_hp(hp or 20) end
  function eat(item) diner:set_wielded_item(item .. " 2") use(diner) return held(diner, item) end
  function work(who, count) for _ = 1, count do dig(who, set(at(), "default:dirt")) end end
criteria:
  starts full: {measure: food(), accept: {equals: 20}}
  falls with time: {after: [starts full], trigger: advance(300), measure: food(), accept: {min: 10, max: 11}}
  falls with work: {trigger: 'work(diner, 9) a = food() work(diner, 16)', measure: 'a, food()', accept: {equals: [20, 18]}}
  work is counted for each player:
    after: [falls with work]
    trigger: other = player() work(diner, 6) work(other, 6) work(other, 4)
    measure: food(), food(other)
    accept: {equals: [20, 19]}
  food feeds:
    fixture: feed(8, 10)
    trigger: left = eat("farming:bread")
    measure: food(), diner:get_hp(), left
    accept: {equals: [13, 10, 1]}
  up to twenty: {after: [food feeds], fixture: feed(18), trigger: 'eat("farming:bread")', measure: food(), accept: {equals: 20}}
  full players keep their food: {after: [food feeds], trigger: 'left = eat("default:apple")', measure: left, accept: {equals: 2}}
  harmful food harms:
    after: [food feeds]
    trigger: eat("flowers:mushroom_red") feed(10, diner:get_hp()) eat("flowers:mushroom_red")
    measure: food(), diner:get_hp()
    accept: {equals: [10, 10]}
  fed players heal: {fixture: 'feed(18, 5)', trigger: advance(20), measure: 'diner:get_hp()', accept: {min: 9, max: 10}}
  peckish players do not: {after: [fed players heal], fixture: 'feed(15, 5)', trigger: advance(20), measure: 'diner:get_hp()', accept: {equals: 5}}
  starving: {fixture: 'feed(0, 9)', trigger: 'advance(10) a = diner:get_hp() advance(90)', measure: 'a == 6 or a == 7, diner:get_hp(), food()', accept: {equals: [true, 2, 0]}}
  hungry players are slow:
    fixture: feed(5)
    trigger: advance(1.25) a = diner:get_physics_override().speed eat("farming:bread") advance(1.25)
    measure: a, diner:get_physics_override().speed
    accept: {equals: [0.7, 1]}
  respawning and rejoining:
    trigger: feed(0) diner:rejoin() a = food() diner:set_hp(0) diner:respawn()
    measure: a, food()
    accept: {equals: [0, 10]}
  the thresholds are exact:
    after: [fed players heal, hungry players are slow]
    fixture: |
      function hold(level, seconds)
        local fastest = 0
        for _ = 1, seconds * 8 do
          feed(level, diner:get_hp())
          advance(0.125)
          fastest = math.max(fastest, diner:get_physics_override().speed)
        end
        return fastest
      end
    trigger: feed(5, 5) advance(1.25) a = hold(6, 4) hold(16, 20) b = diner:get_hp() hold(1, 20)
    measure: a, b >= 8, b - diner:get_hp() <= 1
    accept: {equals: [1, true, true]}
regression:
  digging: {trigger: 'work(diner, 12)', measure: 'gained(diner, "default:dirt")'}
  jumping: {trigger: advance(2), measure: 'diner:get_physics_override().jump'}
