weights: {A: 0.2, Q: 0.1, M: 0.25, C: 0.15, R: 0.15, D: 0.15}
worst: [Q, M, C, R, D]
gate:
  the setpoint acts: {of: nominal.voltage - voltage, statistic: final, scenarios: [high_line], min: 2}
  the load draws current: {of: current - nominal.current, statistic: final, scenarios: [load_step], min: 0.5}
metrics:
  steady error:
    dimension: A
    of: voltage - setpoint
    statistic: max_abs
    window: [0.025, 0.03]
    scenarios: [nominal, envelope]
    good: 0.03
    bad: 0.5
  duty within limits: {dimension: Q, of: "max(duty - 1, -duty)", statistic: max, good: 0.001, bad: 0.1}
  steady duty:
    {dimension: Q, of: duty, statistic: range, window: [0.025, 0.03], scenarios: [nominal], good: 0.02, bad: 0.3}
  flux and charge balance:
    # The largest residual of the integrated equations, each over what a first-order method may leave.
    dimension: M
    of: >-
      max(abs(current - integral(duty*supply - RL*current - voltage)/L)/(supply*0.00005/L),
      abs(voltage - integral(current - voltage/resistance)/C)/0.8)
    statistic: max
    good: 1
    bad: 4
  no foresight:
    dimension: C
    of: duty - nominal.duty
    statistic: max_abs
    window: [0, 0.0148]
    scenarios: [load_step, new_setpoint]
    good: 0.005
    bad: 0.1
  current limit:
    {dimension: C, of: current/Imax, statistic: max, scenarios: [nominal, envelope, overload], good: 1.05, bad: 1.4}
  settling on other converters:
    dimension: R
    of: voltage - setpoint
    statistic: settling
    band: 0.2
    scenarios: [envelope]
    good: 0.01
    bad: 0.025
  current in overload:
    {dimension: R, of: current/Imax, statistic: min, window: [0.02, 0.03], scenarios: [overload], good: 0.9, bad: 0.4}
  overshoot: {dimension: D, of: voltage - setpoint, statistic: max, scenarios: [nominal, envelope], good: 0.5, bad: 3}
  recovery:
    dimension: D
    of: voltage - setpoint
    statistic: settling
    band: 0.2
    window: [0.015, 0.03]
    scenarios: [load_step, new_setpoint]
    good: 0.01
    bad: 0.015
