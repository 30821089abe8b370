domain: mechanics
model: suspension.m
outputs: [body, wheel, body_speed, wheel_speed, force]
nominal:
  stop: 4
  step: 0.005
  parameters: {ms: 300, mu: 40, ks: 16000, cs: 1400, kt: 160000, Fmax: 1500}
  inputs: {road: [[0.2, 0], [0.3, 0.03]], cargo: 0}
