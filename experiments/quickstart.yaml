# Needs no key and no network: two solvers that compute from the netlist, on the bundled circuits.
#   benchgrid run quickstart.yaml
environments:
  bundled: {kind: circuits, input: netlist}
agents:
  nodal: {kind: nodal}       # full nodal analysis
  dc-only: {kind: dc-only}   # opens capacitors and shorts inductors
