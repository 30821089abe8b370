# The bundled design tasks, simulated by ngspice in a sandbox. Needs no key: add your own agent beside these two.
#   sudo apt-get install ngspice bubblewrap
#   pip install --no-deps sky130==0.15.3    # optional: the models for one of the tasks
#   benchgrid run circuit-design.yaml
environments:
  design: {kind: circuits, bundled: design}
agents:
  oracle: {kind: oracle}
  nothing: {kind: nothing}
