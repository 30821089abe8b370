scenarios:
  payload: {family: envelope, parameters: {J: 0.2, mass: 1.65, R: 2.4}, inputs: {setpoint: 1.5}}
  bare: {family: envelope, parameters: {J: 0.1, mass: 0.8}, inputs: {setpoint: 0.4}}
  contact: {family: fault, inputs: {torque: [[1.5, 0], [1.5, 2]]}}
  swing_back: {family: temporal, inputs: {setpoint: [[1.5, 1], [1.5, -0.5]]}}
  overhead: {family: mechanism, inputs: {setpoint: 2.5}}
