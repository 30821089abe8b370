scenarios:
  aged: {family: envelope, parameters: {capacity: 1.8, R0: 0.062, R1: 0.045}, inputs: {ambient: 5}}
  top_up: {family: envelope, parameters: {soc0: 0.7, Vmax: 4.1}}
  outage: {family: fault, inputs: {available: [[2000, 5], [2000, 0], [2600, 0], [2600, 5]]}}
  shared_supply: {family: temporal, inputs: {available: [[2000, 5], [2000, 1], [2600, 1], [2600, 5]]}}
  warming_room: {family: mechanism, parameters: {Imax: 3.5}, inputs: {ambient: [[0, 25], [2000, 40]]}}
