scenarios:
  weak_signal: {family: envelope, parameters: {Kv: 75}, inputs: {carrier: 55, amplitude: 0.7}}
  strong_signal: {family: envelope, parameters: {Kv: 130}, inputs: {carrier: -60, amplitude: 1.3}}
  phase_hit: {family: fault, inputs: {shift: [[0.025, 0], [0.025, 1]]}}
  hop: {family: temporal, inputs: {carrier: [[0.025, 30], [0.025, -20]]}}
  jitter: {family: mechanism, inputs: {shift: {sines: [[0.2, 800, 0]]}}}
