domain: automotive
model: cruise.m
outputs: [speed, force, demand]
nominal:
  stop: 60
  step: 0.1
  parameters: {mass: 1400, drag: 0.4, Crr: 0.012, tau: 0.5, Fmax: 3500, Fbrake: 5000, v0: 20}
  inputs: {setpoint: 25, grade: 0, wind: 0}
