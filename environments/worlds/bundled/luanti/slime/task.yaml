game: luanti
level: L2
mod: slime
request: Add a harmless slime, an egg that hatches it, and a bouncy block made from what it drops.
requirements:
  - The entity slime:slime has 10 health points, takes ordinary (fleshy) damage, and falls under gravity.
  - Placing slime:egg on a node hatches one slime above that node, and uses up one egg.
  - A slime that is killed drops 1, 2 or 3 of the item slime:ball, each number as likely as the others. A wounded one drops nothing.
  - Four balls in a square make slime:block, which has the groups bouncy = 80 and fall_damage_add_percent = -100.
