domain: battery
model: charger.m
outputs: [soc, polarisation, temperature, current, voltage]
nominal:
  stop: 4000
  step: 5
  parameters: {capacity: 2.5, R0: 0.04, R1: 0.03, C1: 2000, Cth: 45, Rth: 10, Imax: 2.5, Vmax: 4.2, soc0: 0.2}
  inputs: {available: 5, ambient: 25}
