weights: {A: 0.2, Q: 0.1, M: 0.25, C: 0.15, R: 0.15, D: 0.15}
worst: [Q, M, C, R, D]
gate:
  a head drives the flow: {of: level1 - level2, statistic: mean, scenarios: [nominal], min: 0.01}
  the setpoint acts: {of: level2 - nominal.level2, statistic: final, scenarios: [wide], min: 0.05}
  the leak takes water: {of: inflow - nominal.inflow, statistic: mean, scenarios: [leaking], min: 3e-05}
metrics:
  steady error:
    dimension: A
    of: level2 - setpoint
    statistic: max_abs
    window: [500, 600]
    scenarios: [nominal, envelope]
    good: 0.002
    bad: 0.03
  inflow within limits: {dimension: Q, of: "max(inflow/Qmax - 1, -inflow/Qmax)", statistic: max, good: 0.001, bad: 0.2}
  steady inflow:
    {dimension: Q, of: inflow, statistic: range, window: [500, 600], scenarios: [nominal], good: 0.0001, bad: 0.001}
  volume balance:
    # The largest residual of the integrated equations, each over what a first-order method may leave.
    dimension: M
    of: >-
      max(abs(A1*(level1 - h0) + A2*(level2 - h0) - integral(inflow - (K2 + leak)*sqrt(abs(level2))))/0.002,
      abs(A1*(level1 - h0) - integral(inflow - K12*sign(level1 - level2)*sqrt(abs(level1 - level2))))/0.003)
    statistic: max
    good: 1
    bad: 4
  no foresight:
    dimension: C
    of: inflow - nominal.inflow
    statistic: max_abs
    window: [0, 297]
    scenarios: [leaking, draw_down]
    good: 1e-05
    bad: 0.0002
  settling on other tanks:
    {dimension: R, of: level2 - setpoint, statistic: settling, band: 0.01, scenarios: [envelope], good: 200, bad: 450}
  a weak pump runs flat out:
    {dimension: R, of: inflow/Qmax, statistic: min, window: [400, 600], scenarios: [weak_pump], good: 0.98, bad: 0.5}
  overshoot:
    {dimension: D, of: level2 - setpoint, statistic: max, scenarios: [nominal, envelope], good: 0.03, bad: 0.12}
  recovery:
    dimension: D
    of: level2 - setpoint
    statistic: settling
    band: 0.01
    window: [300, 600]
    scenarios: [leaking, draw_down]
    good: 200
    bad: 300
