domain: robotics
model: joint.m
outputs: [angle, speed, current, voltage]
nominal:
  stop: 3
  step: 0.005
  parameters: {J: 0.15, K: 1.2, b: 0.05, L: 0.03, R: 2, mass: 1.2, arm: 0.3, Vmax: 24}
  inputs: {setpoint: 1, torque: 0}
