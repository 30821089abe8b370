scenarios:
  heavy: {family: envelope, parameters: {ms: 385, ks: 14000}, inputs: {road: [[0.2, 0], [0.3, 0.04]]}}
  worn_damper: {family: fault, parameters: {cs: 800}}
  loading: {family: temporal, inputs: {cargo: [[2, 0], [2, 600]]}}
  light: {family: envelope, parameters: {ms: 220, ks: 19000}}
  undulating: {family: mechanism, inputs: {road: {sines: [[0.02, 1.2, 0]]}}}
