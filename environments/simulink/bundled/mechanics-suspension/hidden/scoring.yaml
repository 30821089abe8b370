weights: {A: 0.2, Q: 0.1, M: 0.25, C: 0.15, R: 0.15, D: 0.15}
worst: [Q, M, C, R, D]
gate:
  the road lifts the body: {of: body, statistic: final, scenarios: [nominal, heavy], min: 0.01}
  the cargo presses the tyre: {of: nominal.wheel - wheel, statistic: final, scenarios: [loading], min: 0.001}
metrics:
  steady error:
    dimension: A
    of: body - road
    statistic: max_abs
    window: [3.3, 4]
    scenarios: [nominal, envelope]
    good: 0.001
    bad: 0.01
  force within limits: {dimension: Q, of: abs(force) - Fmax, statistic: max, good: 1, bad: 400}
  steady force: {dimension: Q, of: force, statistic: range, window: [3.3, 4], scenarios: [nominal], good: 50, bad: 800}
  momentum balance:
    # The largest residual of the integrated equations, each over what a first-order method may leave.
    dimension: M
    of: >-
      max(abs(ms*body_speed + mu*wheel_speed - integral(kt*(road - wheel) - cargo))/20,
      max(abs(ms*body_speed - cs*(wheel - body) - integral(ks*(wheel - body) + force - cargo))/20,
      max(abs(body - integral(body_speed))/0.002,
      abs(wheel - integral(wheel_speed))/0.004)))
    statistic: max
    good: 1
    bad: 4
  no foresight:
    dimension: C
    of: force - nominal.force
    statistic: max_abs
    window: [0, 1.98]
    scenarios: [loading]
    good: 5
    bad: 150
  no preview of the road:
    {dimension: C, of: force, statistic: max_abs, window: [0, 0.19], scenarios: [nominal], good: 5, bad: 150}
  settling on other cars:
    dimension: R
    of: body - road
    statistic: settling
    band: 0.004
    window: [0.2, 4]
    scenarios: [envelope, worn_damper]
    good: 1.5
    bad: 3
  isolation at resonance:
    {dimension: R, of: body, statistic: max_abs, window: [2, 4], scenarios: [undulating], good: 0.02, bad: 0.032}
  overshoot:
    dimension: D
    of: body - road
    statistic: max
    window: [0.3, 4]
    scenarios: [nominal, envelope]
    good: 0.012
    bad: 0.025
  levelling:
    dimension: D
    of: body - wheel
    statistic: settling
    band: 0.004
    window: [2, 4]
    scenarios: [loading]
    good: 1.5
    bad: 2
