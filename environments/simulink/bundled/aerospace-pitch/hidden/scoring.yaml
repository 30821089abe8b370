weights: {A: 0.2, Q: 0.1, M: 0.25, C: 0.15, R: 0.15, D: 0.15}
worst: [Q, M, C, R, D]
gate:
  the setpoint acts: {of: pitch - nominal.pitch, statistic: final, scenarios: [slow_flight], min: 0.03}
  the elevator trims the load: {of: elevator - nominal.elevator, statistic: final, scenarios: [load_shift], min: 0.02}
  the gust acts: {of: nominal.alpha - alpha, statistic: final, scenarios: [updraught], min: 0.02}
metrics:
  steady error:
    dimension: A
    of: pitch - setpoint
    statistic: max_abs
    window: [13, 16]
    scenarios: [nominal, envelope]
    good: 0.001
    bad: 0.015
  command within limits: {dimension: Q, of: abs(command) - limit, statistic: max, good: 0.001, bad: 0.1}
  steady command:
    {dimension: Q, of: command, statistic: range, window: [13, 16], scenarios: [nominal], good: 0.01, bad: 0.2}
  equations of motion:
    # The largest residual of the integrated equations, each over what a first-order method may leave.
    dimension: M
    of: >-
      max(abs(alpha - integral(Za*(alpha + gust) + rate))/0.012,
      max(abs(rate - integral(Ma*(alpha + gust) + Mq*rate + Md*elevator + moment))/0.07,
      max(abs(pitch - integral(rate))/0.012,
      abs(tau*elevator - integral(command - elevator))/0.012)))
    statistic: max
    good: 1
    bad: 4
  no foresight:
    dimension: C
    of: command - nominal.command
    statistic: max_abs
    window: [0, 7.9]
    scenarios: [load_shift, updraught]
    good: 0.002
    bad: 0.03
  settling on other aircraft:
    dimension: R
    of: pitch - setpoint
    statistic: settling
    band: 0.005
    scenarios: [envelope, aft_balance]
    good: 5
    bad: 12
  overshoot:
    {dimension: D, of: pitch - setpoint, statistic: max, scenarios: [nominal, envelope], good: 0.015, bad: 0.06}
  recovery:
    dimension: D
    of: pitch - setpoint
    statistic: settling
    band: 0.005
    window: [8, 16]
    scenarios: [load_shift, updraught]
    good: 5
    bad: 8
