weights: {A: 0.2, Q: 0.1, M: 0.25, C: 0.15, R: 0.15, D: 0.15}
worst: [Q, M, C, R, D]
gate:
  the target acts: {of: effect - nominal.effect, statistic: final, scenarios: [large], min: 0.3}
  a blockage stops the drug: {of: nominal.plasma - plasma, statistic: max, scenarios: [blocked_line], min: 0.5}
  bleeding takes more drug: {of: dose - nominal.dose, statistic: mean, scenarios: [bleeding], min: 0.005}
metrics:
  steady error:
    dimension: A
    of: effect - target
    statistic: max_abs
    window: [1000, 1200]
    scenarios: [nominal, envelope]
    good: 0.03
    bad: 0.4
  dose within limits: {dimension: Q, of: "max(dose - Dmax, -dose)", statistic: max, good: 0.001, bad: 0.3}
  steady dose:
    {dimension: Q, of: dose, statistic: range, window: [1000, 1200], scenarios: [nominal], good: 0.05, bad: 0.8}
  drug balance:
    # The largest residual of the integrated equations, each over what a first-order method may leave.
    dimension: M
    of: >-
      max(abs(V1*plasma + V2*tissue - integral(patency*dose - (CL + loss)*plasma))/5,
      max(abs(V2*tissue - integral(Q*(plasma - tissue)))/1,
      abs(effect - integral(ke*(plasma - effect)))/0.15))
    statistic: max
    good: 1
    bad: 4
  no foresight:
    dimension: C
    of: dose - nominal.dose
    statistic: max_abs
    window: [0, 594]
    scenarios: [deepening, bleeding]
    good: 0.005
    bad: 0.1
  plasma ceiling:
    {dimension: C, of: plasma/Cmax, statistic: max, scenarios: [nominal, envelope, blocked_line], good: 1.02, bad: 1.2}
  onset in other patients:
    {dimension: R, of: effect - target, statistic: settling, band: 0.15, scenarios: [envelope], good: 360, bad: 800}
  overshoot:
    dimension: D
    of: effect - target
    statistic: max
    scenarios: [nominal, envelope, blocked_line]
    good: 0.3
    bad: 1
  recovery:
    dimension: D
    of: effect - target
    statistic: settling
    band: 0.15
    window: [600, 1200]
    scenarios: [blocked_line, deepening, bleeding]
    good: 360
    bad: 600
