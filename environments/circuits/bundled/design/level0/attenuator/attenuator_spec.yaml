ports: [in, out]
parts: [R]
most_parts: 5
bench: |
  V1 a 0 2
  RS1 a in1 50
  X1 in1 out1 design
  RL1 out1 0 50
  I2 0 out2 1
  X2 in2 out2 design
  RL2 in2 0 50
control: |
  op
  let loss = -db(v(out1))
  let input_resistance = 50 * v(in1) / (2 - v(in1))
  let output_resistance = v(out2)
  print loss input_resistance output_resistance
limits:
  loss: {min: 9.9, max: 10.1}
  input_resistance: {min: 49, max: 51}
  output_resistance: {min: 49, max: 51}
