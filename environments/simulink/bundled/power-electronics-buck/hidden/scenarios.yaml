scenarios:
  high_line: {family: envelope, parameters: {L: 0.0007, C: 0.00035}, inputs: {supply: 36, setpoint: 5, resistance: 15}}
  low_line: {family: envelope, parameters: {L: 0.0013, C: 0.0006}, inputs: {supply: 18, setpoint: 14}}
  load_step: {family: fault, inputs: {resistance: [[0.015, 6], [0.015, 3]]}}
  new_setpoint: {family: temporal, inputs: {setpoint: [[0.015, 12], [0.015, 15]]}}
  overload: {family: mechanism, inputs: {resistance: 1}}
