game: luanti
level: L1
mod: hearty_food
request: Make the game's fresh food more filling, and harder to carry in bulk.
requirements:
  - An apple restores 5 health points, bread 8, and a brown mushroom 3.
  - Eating still uses up one item, and never raises health above the maximum.
  - Apples stack to 16, and bread to 8.
  - All else about these items stays as it is.
