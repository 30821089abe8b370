# Tests the checks themselves: a second right mod must pass every task, and each flawed mod must fail it.
environments:
  luanti: {kind: worlds, solution: {sweep: [alternative, flawed/wrong, flawed/subtle, flawed/side-effect]}}
agents:
  oracle: {kind: oracle}
