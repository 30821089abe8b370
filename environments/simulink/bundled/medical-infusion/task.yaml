domain: medical
model: infusion.m
outputs: [plasma, tissue, effect, dose]
nominal:
  stop: 1200
  step: 2
  parameters: {V1: 5, V2: 20, CL: 0.03, Q: 0.025, ke: 0.008, Dmax: 2, Cmax: 7}
  inputs: {target: 3, loss: 0, patency: 1}
