weights: {A: 0.2, Q: 0.1, M: 0.25, C: 0.15, R: 0.15, D: 0.15}
worst: [Q, M, C, R, D]
gate:
  the setpoint acts: {of: speed - nominal.speed, statistic: final, scenarios: [laden], min: 3}
  climbing takes force: {of: force - nominal.force, statistic: final, scenarios: [hill], min: 300}
metrics:
  steady error:
    dimension: A
    of: speed - setpoint
    statistic: max_abs
    window: [50, 60]
    scenarios: [nominal, envelope, hill]
    good: 0.05
    bad: 1
  demand within limits: {dimension: Q, of: "max(demand - Fmax, -Fbrake - demand)", statistic: max, good: 1, bad: 500}
  steady demand:
    {dimension: Q, of: demand, statistic: range, window: [50, 60], scenarios: [nominal], good: 100, bad: 2000}
  momentum balance:
    # The largest residual of the integrated equations, each over what a first-order method may leave.
    dimension: M
    of: >-
      max(abs(speed - v0 - integral((force - drag*(speed + wind)^2)/mass - 9.81*(Crr*cos(grade) + sin(grade))))/0.35,
      abs(tau*force - integral(demand - force))/600)
    statistic: max
    good: 1
    bad: 4
  no foresight:
    dimension: C
    of: demand - nominal.demand
    statistic: max_abs
    window: [0, 29.7]
    scenarios: [hill, slower_zone]
    good: 20
    bad: 400
  settling on other cars:
    {dimension: R, of: speed - setpoint, statistic: settling, band: 0.3, scenarios: [envelope], good: 20, bad: 45}
  return after the steep hill:
    dimension: R
    of: speed - setpoint
    statistic: max_abs
    window: [50, 60]
    scenarios: [steep_hill]
    good: 0.5
    bad: 3
  overshoot:
    {dimension: D, of: speed - setpoint, statistic: max, scenarios: [nominal, steep_hill], good: 0.5, bad: 2.5}
  sag on the hill:
    {dimension: D, of: speed - setpoint, statistic: max_abs, window: [30, 60], scenarios: [hill], good: 1, bad: 3}
  slowing down:
    dimension: D
    of: speed - setpoint
    statistic: settling
    band: 0.3
    window: [30, 60]
    scenarios: [slower_zone]
    good: 20
    bad: 30
