game: luanti
level: L1
mod: sturdy_steel
request: Steel tools are outclassed too soon. Improve the pickaxe, the axe and the sword.
requirements:
  - The steel pickaxe lasts twice as many digs, at its present speed and on the same nodes.
  - The steel axe chops every kind of wood in half its present time, and wears as it does now.
  - The steel sword deals 8 damage with a full punch, and is ready again after 0.6 s.
  - Every other property of these tools, and every other tool, stays as it is.
