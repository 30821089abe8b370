scenarios:
  wide: {family: envelope, parameters: {A1: 0.065, A2: 0.06, K12: 0.0017}, inputs: {setpoint: 0.55}}
  narrow: {family: envelope, parameters: {A1: 0.04, A2: 0.036, K2: 0.0008}, inputs: {setpoint: 0.25}}
  leaking: {family: fault, inputs: {leak: [[300, 0], [300, 0.0005]]}}
  draw_down: {family: temporal, inputs: {setpoint: [[300, 0.4], [300, 0.25]]}}
  weak_pump: {family: mechanism, parameters: {Qmax: 0.0005}}
