ports: [in, out]
parts: [R, L, C]
most_parts: 7
bench: |
  V1 a 0 dc 0 ac 2
  RS a in 50
  X1 in out design
  RL out 0 50
control: |
  ac lin 1000 1k 1meg
  let passband_loss = vecmax(-db(v(out)))
  print passband_loss
  ac dec 1000 2meg 100meg
  let stopband_loss = vecmin(-db(v(out)))
  print stopband_loss
limits:
  passband_loss: {max: 0.5}
  stopband_loss: {min: 35}
