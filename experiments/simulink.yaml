# The ten bundled modelling tasks on GNU Octave, with the two agents that test a verifier. Needs no key.
#   sudo apt-get install --no-install-recommends octave bubblewrap
#   benchgrid run simulink.yaml
environments:
  bundled: {kind: simulink, engine: octave}
agents:
  oracle: {kind: oracle}     # the reference models
  nothing: {kind: nothing}   # must score 0
  # claude: {kind: claude-code, model: claude-opus-4-8, max_cost_usd: 5}
  # gpt: {kind: chat, model: openai/gpt-5.5, tools: [task], max_cost_usd: 5}
limits:
  licences: {MATLAB: 2}      # Octave needs no licence, but keeps to this as MATLAB would
