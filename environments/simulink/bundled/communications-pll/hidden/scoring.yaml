weights: {A: 0.2, Q: 0.1, M: 0.25, C: 0.15, R: 0.15, D: 0.15}
worst: [Q, M, C, R, D]
gate:
  the oscillator follows the carrier:
    {of: nominal.frequency - frequency, statistic: final, scenarios: [strong_signal, hop], min: 20}
  the shift reaches the detector:
    {of: detector - nominal.detector, statistic: max_abs, scenarios: [phase_hit], min: 0.3}
metrics:
  steady phase error:
    dimension: A
    of: slip + shift
    statistic: max_abs
    window: [0.05, 0.06]
    scenarios: [nominal, envelope]
    good: 0.01
    bad: 0.15
  control within limits:
    dimension: Q
    of: abs(control) - Vmax
    statistic: max
    scenarios: [envelope, fault, temporal]
    good: 0.001
    bad: 0.5
  steady control:
    {dimension: Q, of: control, statistic: range, window: [0.05, 0.06], scenarios: [nominal], good: 0.02, bad: 0.5}
  jitter rejection:
    dimension: Q
    of: frequency - carrier
    statistic: rms
    window: [0.04, 0.06]
    scenarios: [jitter]
    good: 8
    bad: 25
  phase, oscillator and detector equations:
    # The largest residual of the integrated equations, each over what a first-order method may leave.
    dimension: M
    of: >-
      max(abs(slip - 2*pi*integral(carrier - frequency))/0.08,
      max(abs(frequency - integral(Kv*control - frequency)/tau)/30,
      abs(detector - amplitude*sin(slip + shift))/0.03))
    statistic: max
    good: 1
    bad: 4
  no foresight:
    dimension: C
    of: control - nominal.control
    statistic: max_abs
    window: [0, 0.0247]
    scenarios: [phase_hit, hop]
    good: 0.005
    bad: 0.1
  locking on other signals:
    {dimension: R, of: slip + shift, statistic: settling, band: 0.05, scenarios: [envelope], good: 0.025, bad: 0.05}
  relocking:
    dimension: D
    of: slip + shift
    statistic: settling
    band: 0.05
    window: [0.025, 0.06]
    scenarios: [phase_hit, hop]
    good: 0.025
    bad: 0.035
