scenarios:
  large: {family: envelope, parameters: {V1: 6.4, V2: 26, CL: 0.038, ke: 0.0065}, inputs: {target: 4}}
  frail: {family: envelope, parameters: {V1: 3.7, V2: 15, CL: 0.022, Q: 0.02}, inputs: {target: 2}}
  blocked_line: {family: fault, inputs: {patency: [[480, 1], [480, 0], [600, 0], [600, 1]]}}
  deepening: {family: temporal, inputs: {target: [[600, 3], [600, 4]]}}
  bleeding: {family: mechanism, inputs: {loss: [[600, 0], [600, 0.02]]}}
