domain: aerospace
model: autopilot.m
outputs: [alpha, rate, pitch, elevator, command]
nominal:
  stop: 16
  step: 0.025
  parameters: {Za: -1.2, Ma: -4, Mq: -1.5, Md: -8, tau: 0.1, limit: 0.35}
  inputs: {setpoint: 0.1, gust: 0, moment: 0}
