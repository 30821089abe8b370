domain: thermal
model: oven.m
outputs: [chamber, heater, power]
nominal:
  stop: 900
  step: 1
  parameters: {Ch: 400, Cc: 3000, Ghc: 20, Gca: 4, Gdoor: 25, Pmax: 2000}
  inputs: {setpoint: 120, ambient: 20, door: 0}
