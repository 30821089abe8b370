game: luanti
level: L3
mod: hunger
request: Add hunger, so that food feeds and only a fed player heals.
requirements:
  - Each player has a food level from 0 to 20 in the metadata integer "hunger:food". A new player has 20.
  - It falls by 1 every 30 s that the player is in the game, and by 1 for every 10 nodes that they dig.
  - Food that would restore health raises the food level by that much instead. Harmful food still harms, and does not feed.
  - A player at food level 20 cannot eat wholesome food, and keeps the item.
  - At food level 16 or more, a hurt player regains 1 health point every 4 s.
  - At food level 0 a player loses 1 health point every 4 s, down to 2.
  - Below food level 6, speed (the physics override) is 0.7, and otherwise 1. It follows within a second.
  - Respawning sets the food level to 10. Leaving and joining again keeps it.
