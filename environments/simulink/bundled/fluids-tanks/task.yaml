domain: fluids
model: tanks.m
outputs: [level1, level2, inflow]
nominal:
  stop: 600
  step: 1
  parameters: {A1: 0.05, A2: 0.05, K12: 0.002, K2: 0.001, Qmax: 0.002, h0: 0.1}
  inputs: {setpoint: 0.4, leak: 0}
