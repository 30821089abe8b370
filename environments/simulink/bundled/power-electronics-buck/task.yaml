domain: power-electronics
model: buck.m
outputs: [current, voltage, duty]
nominal:
  stop: 0.03
  step: 5e-05
  parameters: {L: 0.001, C: 0.00047, RL: 0.15, Imax: 6}
  inputs: {supply: 24, setpoint: 12, resistance: 6}
