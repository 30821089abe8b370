# The SimuVerity paper's ablation: ten tasks with all the MATLAB tools, with no simulation, and with batch scripts only.
# The release has no switch for these conditions, so this uses Benchgrid's own Claude Code and MATLAB tools.
# It has never been run with MATLAB: read docs/guides/simuverity.md.
#   git clone https://github.com/SimuVerity/SimuVerity && pip install numpy h5py "matlabengine==25.1.*"
#   export ANTHROPIC_API_KEY=...
#   benchgrid run simuverity-ablation.yaml
environments:
  ablation:
    kind: simuverity
    path: SimuVerity
    sandbox: none
    select: {ablation: true}
    access: {sweep: [full, no-simulation, batch]}
agents:
  opus: {kind: claude-code, model: claude-opus-4-8, max_cost_usd: 25}
repeats: 3
limits:
  licences: {MATLAB: 4, SIMULINK: 4}   # the seats that you may take
