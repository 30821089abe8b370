ports: [in, out, vcc]
parts: [R, C]
devices:
  npn: {pins: [collector, base, emitter]}
most_parts: 12
bench: |
  .model small_signal npn(is=10f bf=150 vaf=100)
  .subckt npn c b e
  Q1 c b e small_signal
  .ends
  VCC vcc 0 12
  VIN in 0 dc 0 ac 1
  X1 in out vcc design
  RL out 0 10k
control: |
  op
  let supply_current = -i(vcc)
  let output_offset = abs(v(out))
  print supply_current output_offset
  ac dec 1 100 10k
  let gain = real(v(out)[2])
  let droop = db(v(out)[2]) - db(v(out)[0])
  let input_impedance = 1 / (mag(i(vin)[2]) + 1e-15)
  print gain droop input_impedance
limits:
  gain: {min: -11, max: -9}
  input_impedance: {min: 10000}
  droop: {max: 1}
  supply_current: {max: 0.002}
  output_offset: {max: 0.01}
