game: luanti
level: L4
mod: power
request: Add electric power, with generation, cables, storage, and machines that compete for it.
requirements:
  - The nodes are power:cable, power:generator, power:battery, power:lamp (power:lamp_on when lit) and power:grinder. Those that touch by a face form one network, which is balanced once a second.
  - A generator has an inventory list "fuel". It burns any furnace fuel for its usual time, one item after another, and gives 10 units a second while it burns.
  - A lamp needs 2 units a second, and is lit while it gets them.
  - A grinder has the lists "src" and "dst". While "src" holds cobblestone it needs 6 units a second, and after 4 such seconds it turns one into gravel. Otherwise it needs nothing.
  - Lamps are served before grinders. A machine gets all that it needs or nothing, so that as many run as the supply allows.
  - What is left over charges the network's batteries, each up to 100 units, kept in the metadata integer "charge". Batteries make up any shortfall.
  - Digging or placing a node changes the networks within 2 s.
