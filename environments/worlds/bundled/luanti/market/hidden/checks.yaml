fixture: |
  I, trader = "default:steel_ingot", player({pos = at(0, 0, -2)})
  function have(what, who) return (who or trader):get_meta():get_int("market:" .. what) end
  function grant(what, amount) trader:get_meta():set_int("market:" .. what, amount) end
  function stall(x) return place(player(), "market:stall", at(x)) end
  function bank() place(player(), "market:bank", at(1)) end
  function buy(times, x)
    local before = have("coins")
    for _ = 1, times do punch(trader, at(x)) end
    return before - have("coins")
  end
  function sell(times)
    trader:set_wielded_item(I .. " " .. times)
    for _ = 1, times do rightclick(trader, at()) end
  end
criteria:
  starting coins: {trigger: 'a = have("coins") grant("coins", 0) trader:rejoin()', measure: 'a, have("coins")', accept: {equals: [50, 0]}}
  buying raises the price: {fixture: stall(), measure: 'buy(1), buy(1), gained(trader, I)', accept: {equals: [20, 21, 2]}}
  no credit at the stall: {after: [buying raises the price], fixture: stall(), measure: 'buy(3), gained(trader, I)', accept: {equals: [41, 2]}}
  stalls sell out separately:
    after: [buying raises the price]
    fixture: stall(0) stall(3) grant("coins", 1000)
    measure: buy(12, 0), buy(1, 3), gained(trader, I)
    accept: {equals: [245, 20, 11]}
  selling lowers the price: {fixture: stall(), trigger: sell(3), measure: 'have("coins"), gained(trader, I), buy(1)', accept: {equals: [78, 0, 17]}}
  the price has a floor: {after: [selling lowers the price], fixture: stall(), trigger: sell(30), measure: buy(1), accept: {equals: 5}}
  stock recovers from both sides:
    after: [buying raises the price, selling lowers the price]
    fixture: stall(0) stall(3) grant("coins", 1000) sell(4) buy(1, 3)
    trigger: advance(130)
    measure: buy(1, 0), buy(1, 3)
    accept: {equals: [18, 20]}
  banking:
    fixture: bank()
    trigger: say(trader, "/deposit 30") say(trader, "/withdraw 12")
    measure: have("coins"), have("savings")
    accept: {equals: [32, 18]}
  bad amounts and distant banks:
    after: [banking]
    fixture: bank() say(trader, "/deposit 10")
    trigger: |
      for _, words in ipairs({"/deposit 41", "/deposit -5", "/deposit 1.5", "/withdraw 11", "/withdraw x", "/borrow -9"}) do say(trader, words) end
      trader:set_pos(at(-7, 0, 0))
      say(trader, "/deposit 5") say(trader, "/withdraw 3") say(trader, "/borrow 5")
    measure: have("coins"), have("savings"), have("debt")
    accept: {equals: [40, 10, 0]}
  paying:
    fixture: friend = player()
    trigger: |
      for _, amount in ipairs({"20", "31", "-5"}) do say(trader, "/pay " .. friend:get_player_name() .. " " .. amount) end
      say(trader, "/pay nobody 5") say(trader, "/pay " .. trader:get_player_name() .. " 5")
    measure: have("coins"), have("coins", friend)
    accept: {equals: [30, 70]}
  sales repay a loan:
    after: [selling lowers the price]
    fixture: bank() stall()
    trigger: say(trader, "/borrow 15") say(trader, "/borrow 86") a = have("debt") sell(2)
    measure: a, have("debt"), have("coins")
    accept: {equals: [15, 0, 69]}
  interest compounds:
    fixture: grant("savings", 219) grant("debt", 95)
    trigger: advance(240)
    measure: have("savings"), have("debt")
    accept: {equals: [240, 116]}
  death costs coins:
    fixture: grant("coins", 31) grant("savings", 40)
    trigger: trader:set_hp(0) trader:respawn()
    measure: have("coins"), have("savings")
    accept: {equals: [16, 40]}
  the whole limit can be borrowed:
    fixture: bank()
    trigger: say(trader, "/borrow 60") say(trader, "/borrow 40") say(trader, "/borrow 1")
    measure: have("debt"), have("coins")
    accept: {equals: [100, 150]}
regression:
  steel block: {measure: 'craft({I, I, I}, {I, I, I}, {I, I, I})'}
