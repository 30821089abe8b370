scenarios:
  laden: {family: envelope, parameters: {mass: 1900, drag: 0.55, v0: 27}, inputs: {setpoint: 32, wind: 8}}
  downhill: {family: envelope, parameters: {mass: 1000, v0: 15}, inputs: {setpoint: 18, grade: -0.05}}
  hill: {family: fault, inputs: {grade: [[30, 0], [30, 0.06]]}}
  slower_zone: {family: temporal, inputs: {setpoint: [[30, 25], [30, 20]]}}
  steep_hill:
    {family: mechanism, parameters: {Fmax: 1800, v0: 25}, inputs: {grade: [[5, 0], [7, 0.14], [20, 0.14], [22, 0]]}}
