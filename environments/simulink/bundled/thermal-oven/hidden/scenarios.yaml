scenarios:
  hot: {family: envelope, inputs: {setpoint: 160, ambient: 10}}
  heavy: {family: envelope, parameters: {Cc: 4200, Gca: 5.5, Ghc: 16}}
  door_open:
    family: fault
    stop: 1200
    inputs: {door: [[600, 0], [600, 1], [720, 1], [720, 0]]}
  second_stage:
    family: temporal
    stop: 1200
    inputs: {setpoint: [[600, 120], [600, 150]]}
  weak_heater: {family: mechanism, parameters: {Pmax: 300}}
