ports: [in, out]
parts: [R, C]
devices:
  opamp: {pins: [plus, minus, output]}
most_parts: 14
bench: |
  .subckt opamp plus minus output
  G1 0 pole plus minus 1
  R1 pole 0 100k
  C1 pole 0 15.915n
  E1 output 0 pole 0 1
  .ends
  VIN in 0 dc 0 ac 1 pwl(0 0 10u 1)
  X1 in out design
  RL out 0 10k
control: |
  ac dec 2000 10 100k
  let level = db(v(out))
  let peak_gain = vecmax(mag(v(out)))
  let edge = vecmax(level) - 3
  meas ac peak_frequency max_at level
  meas ac lower when level=edge rise=1
  meas ac upper when level=edge fall=last
  let bandwidth = upper - lower
  print peak_gain
  print bandwidth
  tran 10u 25m
  let size = abs(v(out))
  meas tran residue max size from=20m to=25m
limits:
  peak_frequency: {min: 980, max: 1020}
  peak_gain: {min: 9.5, max: 10.5}
  bandwidth: {min: 180, max: 220}
  residue: {max: 0.01}
