# The sixteen bundled mod-writing tasks on Luanti, with the two agents that test a verifier. Needs no key.
#   sudo apt-get install --no-install-recommends minetest-server bubblewrap
#   benchgrid run worlds.yaml
environments:
  luanti: {kind: worlds}
agents:
  oracle: {kind: oracle}     # the reference mods
  nothing: {kind: nothing}   # must score 0
  # claude: {kind: claude-code, model: claude-opus-4-8, max_cost_usd: 5}
