sky130: true
ports: [in, out, vdd]
devices:
  sky130_fd_pr__nfet_01v8: &transistor
    pins: [drain, gate, source, body]
    parameters: {w: {min: 0.42, max: 20}, l: {min: 0.15, max: 4}}
  sky130_fd_pr__pfet_01v8: *transistor
most_parts: 6
time_limit: 120
bench: |
  VDD vdd 0 1.8
  VIN in 0 dc 0 pulse(0 1.8 0.2n 50p 50p 1n 4n)
  X1 in out vdd design
  CL out 0 50f
control: |
  dc vin 0 1.8 0.01
  meas dc threshold when v(out)=0.9 fall=1
  tran 2p 2.4n
  meas tran falling_delay trig v(in) val=0.9 rise=1 targ v(out) val=0.9 fall=1
  meas tran rising_delay trig v(in) val=0.9 fall=1 targ v(out) val=0.9 rise=1
  let drawn = -i(vin)
  meas tran input_charge integ drawn from=0.1n to=1.2n
limits:
  threshold: {min: 0.86, max: 0.94}
  falling_delay: {max: 80.0e-12}
  rising_delay: {max: 80.0e-12}
  input_charge: {max: 25.0e-15}
