game: luanti
level: L3
mod: compost
request: Add a bin that turns plant waste into fertiliser.
requirements:
  - The node compost:bin keeps its level, from 0 to 5, in the metadata integer "level".
  - A right click with an item of the group leaves or sapling uses up one. A sapling raises the level by 1. Leaves do so if one call of math.random() is below 0.3.
  - It takes no other item, and nothing at level 5.
  - 20 s after reaching level 5 it becomes compost:ready, or after 10 s if a water source is beside, above or below it at the moment of filling.
  - A right click on compost:ready gives 2 compost:fertiliser, and makes it an empty bin again.
  - Using (left click) fertiliser on wheat advances it 2 stages, up to farming:wheat_8, and uses up one. On ripe wheat or any other node nothing happens.
  - Digging either node by hand gives compost:bin. The ready one also gives its fertiliser.
