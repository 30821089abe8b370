domain: communications
model: pll.m
outputs: [slip, frequency, control, detector]
nominal:
  stop: 0.06
  step: 0.0001
  parameters: {Kv: 100, tau: 0.0005, Vmax: 2}
  inputs: {carrier: 30, shift: 0, amplitude: 1}
