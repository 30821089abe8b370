weights: {A: 0.2, Q: 0.1, M: 0.25, C: 0.15, R: 0.15, D: 0.15}
worst: [Q, M, C, R, D]
gate:
  the setpoint acts: {of: angle - nominal.angle, statistic: final, scenarios: [overhead], min: 0.5}
  the motor resists the torque: {of: current - nominal.current, statistic: final, scenarios: [contact], min: 0.5}
metrics:
  steady error:
    dimension: A
    of: angle - setpoint
    statistic: max_abs
    window: [2.5, 3]
    scenarios: [nominal, envelope, overhead]
    good: 0.003
    bad: 0.05
  voltage within limits: {dimension: Q, of: abs(voltage) - Vmax, statistic: max, good: 0.01, bad: 5}
  steady voltage:
    {dimension: Q, of: voltage, statistic: range, window: [2.5, 3], scenarios: [nominal], good: 0.5, bad: 10}
  momentum and flux balance:
    # The largest residual of the integrated equations, each over what a first-order method may leave.
    dimension: M
    of: >-
      max(abs(J*speed - integral(K*current - b*speed - mass*9.81*arm*sin(angle) - torque))/0.12,
      max(abs(L*current - integral(voltage - R*current - K*speed))/0.2,
      abs(angle - integral(speed))/0.06))
    statistic: max
    good: 1
    bad: 4
  no foresight:
    dimension: C
    of: voltage - nominal.voltage
    statistic: max_abs
    window: [0, 1.48]
    scenarios: [contact, swing_back]
    good: 0.1
    bad: 2
  settling with other loads:
    dimension: R
    of: angle - setpoint
    statistic: settling
    band: 0.02
    scenarios: [envelope, overhead]
    good: 1.2
    bad: 2.5
  overshoot:
    dimension: D
    of: angle - setpoint
    statistic: max
    scenarios: [nominal, envelope, overhead]
    good: 0.05
    bad: 0.3
  recovery:
    dimension: D
    of: angle - setpoint
    statistic: settling
    band: 0.02
    window: [1.5, 3]
    scenarios: [contact, swing_back]
    good: 1.2
    bad: 1.5
