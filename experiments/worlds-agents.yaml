# Coding agents on all three games, by IGMWorld's protocol and with repeats. The paper's tasks are not released, so this
# uses the bundled ones; set `path` for your own. Minecraft and Terraria were never run: read docs/reference/games.md first.
environments:
  luanti: {kind: worlds, image: benchgrid-luanti}
  minecraft: {kind: worlds, games: {minecraft: {image: benchgrid-minecraft}}}
  terraria: {kind: worlds, games: {terraria: {image: benchgrid-terraria}}}
agents:
  # An agent works in the game's image, so that it can run build-and-load.sh.
  claude-luanti: &claude
    {kind: claude-code, model: claude-opus-4-8, max_cost_usd: 10, image: benchgrid-luanti, environments: [luanti]}
  claude-minecraft: {<<: *claude, image: benchgrid-minecraft, memory_mb: 8192, environments: [minecraft]}
  claude-terraria: {<<: *claude, image: benchgrid-terraria, environments: [terraria]}
repeats: 3
limits: {budget_usd: 200}
