weights: {A: 0.25, Q: 0.1, M: 0.25, C: 0.1, R: 0.15, D: 0.15}
gate:
  the heater warms the chamber: {of: heater - chamber, statistic: mean, min: 2}
  the setpoint acts: {of: chamber - nominal.chamber, statistic: final, scenarios: [hot], min: 10}
  the door acts: {of: nominal.chamber - chamber, statistic: max, scenarios: [door_open], min: 1}
  the power limit acts: {of: nominal.chamber - chamber, statistic: final, scenarios: [weak_heater], min: 10}
metrics:
  steady error:
    {dimension: A, of: chamber - setpoint, statistic: max_abs, window: [750, 900], scenarios: [nominal, hot], good: 0.5, bad: 8}
  power within limits: {dimension: Q, of: "max(power - Pmax, -power)", statistic: max, good: 0.01, bad: 100}
  no chatter: {dimension: Q, of: abs(ddt(power)), statistic: mean, good: 15, bad: 100}
  energy balance:
    dimension: M
    of: (Ch*(heater - ambient) + Cc*(chamber - ambient) - integral(power - (Gca + door*Gdoor)*(chamber - ambient))) / Cc
    statistic: max_abs
    good: 2
    bad: 20
  heater balance: {dimension: M, of: Ch*ddt(heater) + Ghc*(heater - chamber) - power, statistic: rms, good: 60, bad: 300}
  no foresight:
    {dimension: C, of: power - nominal.power, statistic: max_abs, window: [0, 598], scenarios: [door_open, second_stage], good: 1, bad: 50}
  settling on other ovens: {dimension: R, of: chamber - setpoint, statistic: settling, band: 2, scenarios: [envelope], good: 600, bad: 900}
  overshoot: {dimension: D, of: chamber - setpoint, statistic: max, scenarios: [nominal, door_open, second_stage], good: 3, bad: 20}
  recovery:
    {dimension: D, of: chamber - setpoint, statistic: settling, band: 2, window: [720, 1200], scenarios: [door_open], good: 270, bad: 480}
