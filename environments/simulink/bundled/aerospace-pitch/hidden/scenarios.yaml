scenarios:
  slow_flight: {family: envelope, parameters: {Za: -0.9, Ma: -3, Mq: -1.1, Md: -5.8}, inputs: {setpoint: 0.18}}
  fast_flight: {family: envelope, parameters: {Za: -1.5, Ma: -5, Mq: -1.9, Md: -10}, inputs: {setpoint: 0.05}}
  load_shift: {family: fault, inputs: {moment: [[8, 0], [8, 0.6]]}}
  updraught: {family: temporal, inputs: {gust: [[8, 0], [8, 0.05]]}}
  aft_balance: {family: mechanism, parameters: {Ma: 1}}
