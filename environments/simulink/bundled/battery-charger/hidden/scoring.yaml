weights: {A: 0.2, Q: 0.1, M: 0.25, C: 0.15, R: 0.15, D: 0.15}
worst: [Q, M, C, R, D]
gate:
  the cell charges: {of: soc - soc0, statistic: final, scenarios: [nominal, envelope], min: 0.05}
  an outage delays the charge: {of: nominal.soc - soc, statistic: max, scenarios: [outage], min: 0.02}
  the room warms the cell: {of: temperature - nominal.temperature, statistic: final, scenarios: [warming_room], min: 5}
metrics:
  at one limit or the other:
    dimension: A
    of: "min(abs(current - Imax)/0.05, abs(voltage - Vmax)/0.01)"
    statistic: max
    window: [100, 4000]
    scenarios: [nominal, warming_room]
    good: 1
    bad: 8
  current within limits:
    {dimension: Q, of: "max(current - min(Imax, available), -current)", statistic: max, good: 0.01, bad: 0.5}
  smooth taper:
    dimension: Q
    of: ddt(current)
    statistic: max_abs
    window: [100, 4000]
    scenarios: [nominal]
    good: 0.02
    bad: 0.1
  circuit, charge and heat balance:
    # The largest residual of the integrated equations, each over what a first-order method may leave.
    dimension: M
    of: >-
      max(abs(voltage - 3.3 - 0.6*soc - 0.3*soc^2 - R0*current - polarisation)/0.01,
      max(abs(soc - soc0 - integral(current)/(3600*capacity))/0.004,
      max(abs(polarisation - integral(current - polarisation/R1)/C1)/0.015,
      abs(Cth*ddt(temperature) - R0*current^2 - polarisation^2/R1 + (temperature - ambient)/Rth)/0.5)))
    statistic: max
    good: 1
    bad: 4
  no foresight:
    dimension: C
    of: current - nominal.current
    statistic: max_abs
    window: [0, 1985]
    scenarios: [outage, shared_supply]
    good: 0.02
    bad: 0.5
  voltage limit:
    dimension: C
    of: voltage - Vmax
    statistic: max
    scenarios: [nominal, envelope, mechanism]
    good: 0.02
    bad: 0.08
  charging other cells:
    dimension: R
    of: "min(abs(current - Imax)/0.05, abs(voltage - Vmax)/0.01)"
    statistic: max
    window: [100, 4000]
    scenarios: [envelope]
    good: 1
    bad: 8
  resuming within the voltage limit:
    dimension: D
    of: "max(min(abs(current - Imax)/0.05, abs(voltage - Vmax)/0.01), (voltage - Vmax)/0.02)"
    statistic: settling
    band: 1
    window: [2600, 4000]
    scenarios: [outage, shared_supply]
    good: 100
    bad: 600
